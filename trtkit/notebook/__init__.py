"""The IPython extension, `%load_ext trtkit`."""
