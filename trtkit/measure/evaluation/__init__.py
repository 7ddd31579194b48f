"""`evaluate`: the accuracy of models on labelled images, side by side."""
