"""In a notebook, `?` is the manual: every public function's docstring is complete, and its example works."""

import doctest
import inspect
import re

import pytest

from trtkit.cli import reference

pytest.importorskip("torch")  # the bundled models' torch modules are public too
PUBLIC = {name: value for name, value in reference.names() if callable(value)}
CALLED = {name: value for name, value in PUBLIC.items() if not inspect.isclass(value) or "Args:" in value.__doc__}


def with_needs(name):
    """An example says what it needs in a comment, such as `# needs TensorRT` or `# needs a GPU`."""
    text = PUBLIC[name].__doc__
    marks = [pytest.mark.gpu] if "# needs a GPU" in text else [pytest.mark.rtx] if "# needs TensorRT" in text else []
    return pytest.param(name, marks=marks)


@pytest.mark.parametrize("name", CALLED)
def test_arguments_result_and_example_are_given(name):
    value = CALLED[name]
    text = inspect.getdoc(value)
    parameters = list(reference.signature(value).parameters)
    described = re.findall(r"\w+", " ".join(re.findall(r"^    (\S[^:\n]*):", text, re.MULTILINE)))
    assert [parameter for parameter in parameters if parameter not in described] == []
    assert "Example:" in text and ">>>" in text
    returns_nothing = inspect.isclass(value) or inspect.signature(value).return_annotation in (None, "None")
    assert returns_nothing or "Returns:" in text or "Yields:" in text


@pytest.mark.parametrize("name", [with_needs(name) for name, value in PUBLIC.items() if ">>>" in (value.__doc__ or "")])
def test_the_example_works(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example, output = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), {}, name, None, 0), []
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert runner.run(example, out=output.append).failed == 0, "".join(output)
