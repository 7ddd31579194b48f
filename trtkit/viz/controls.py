"""Controls around a plain function."""

from __future__ import annotations

import functools
import importlib.util
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from trtkit.findings import TrtkitError, failure
from trtkit.render import stills


@dataclass(frozen=True)
class Slider:
    value: float
    low: float
    high: float
    step: float = 1

    def make(self, widgets: Any, **common: Any) -> Any:
        kind = widgets.IntSlider if isinstance(self.step, int) else widgets.FloatSlider
        return kind(value=self.value, min=self.low, max=self.high, step=self.step, continuous_update=False, **common)


@dataclass(frozen=True)
class Entry:
    """Free text, with suggestions."""

    value: str
    suggestions: Sequence[str]

    def make(self, widgets: Any, **common: Any) -> Any:
        options = list(self.suggestions)
        return widgets.Combobox(value=self.value, options=options, placeholder="any", continuous_update=False, **common)


class Widget:
    """Controls around a plain function. Where there is no kernel or no ipywidgets, it shows its static form.

    `shape_widget` and the other widget functions make one. Its `values` are the controls' present values, by name.

    Args:
        function: takes each control's value by name, and returns what is shown.
        controls: a slider or a text field for each of the function's arguments.

    Raises:
        TrtkitError: the function refuses the controls' first values.

    Example:
        >>> from trtkit import viz
        >>> widget = viz.shape_widget({"x": ((1, 3), (4, 3), (8, 3))})
        >>> widget.static(axis0=8)
        <Picture: x: (8, 3) fits profile 0: (1, 3) to (8, 3)>
    """

    def __init__(self, function: Callable[..., Any], controls: Mapping[str, Slider | Entry]) -> None:
        self.function, self._specs = function, controls
        self.values: dict[str, Any] = {name: control.value for name, control in controls.items()}
        self._key, self._displayed = secrets.token_hex(8), False
        self._html: str = self.static()._repr_html_()  # bad arguments raise here, and not in a callback

    def static(self, **values: Any) -> Any:
        """What the widget shows, at its present values or at those given. The controls do not move.

        Args:
            **values: values to use, by the name of their control.

        Returns:
            The result of `function`: a `Picture` or a report.

        Raises:
            TrtkitError: no control has one of the names, or the function refuses a value.
        """
        if unknown := [name for name in values if name not in self.values]:
            advice = f"the controls are {', '.join(self.values)}"
            raise failure("invalid-argument", f"there is no control named `{unknown[0]}`", help=advice)
        return self.function(**(self.values | values))

    @functools.cached_property
    def controls(self) -> dict[str, Any]:
        """The ipywidgets by name. Setting one's `value` does what moving it does."""
        widgets = _ipywidgets()
        made = {name: control.make(widgets, description=name) for name, control in self._specs.items()}
        for name, control in made.items():
            control.observe(functools.partial(self._changed, name), "value")
        return made

    @functools.cached_property
    def _screen(self) -> Any:
        """HTML and not an Output widget, which captures the kernel's messages and can stall a headless run."""
        return _ipywidgets().HTML(self._html)

    @functools.cached_property
    def _box(self) -> Any:
        widgets = _ipywidgets()
        row = widgets.Box(list(self.controls.values()), layout={"flex_flow": "row wrap"})
        cover = widgets.HTML(stills.cover(self._key), layout={"display": "none"})
        return widgets.VBox([row, self._screen, cover])

    def _changed(self, name: str, change: Any) -> None:
        self.values[name] = change.new
        try:
            self._html = self.static()._repr_html_()
        except TrtkitError as problem:  # Jupyter would put it in a log that nobody has open
            self._html = problem.report._repr_html_()
        self._screen.value = self._html
        if self._displayed:
            from IPython.display import update_display

            update_display(self._still(), raw=True, display_id=self._key)

    def _labelled(self, advice: str) -> str:
        values = ", ".join(f"{name} {value}" for name, value in self.values.items() if value != "")
        return stills.labelled(self._html, f"Static view at {values}." if values else "Static view.", advice)

    def _still(self) -> dict[str, str]:
        html = self._labelled("For the controls, run the cells above and then this one.")
        return {"text/html": stills.behind_controls(html, self._key), "text/plain": repr(self)}

    def _ipython_display_(self) -> None:
        """Two outputs: the controls, and the static form that a reopened notebook shows in their place.

        The controls hold a picture of their own, because an output gets no updates once the page has been reloaded.
        """
        from IPython.display import display

        if not importlib.util.find_spec("ipywidgets"):
            html = self._labelled("For the controls, `pip install ipywidgets` and restart Jupyter.")
            display({"text/html": html, "text/plain": repr(self)}, raw=True)
            return
        display({**self._box._repr_mimebundle_(), "text/plain": ""}, raw=True, metadata={stills.CONTROLS: True})
        display(self._still(), raw=True, display_id=self._key)
        self._displayed = True

    def _repr_html_(self) -> str:
        return self._html

    def __repr__(self) -> str:
        return f"<Widget: {', '.join(f'{name}={value!r}' for name, value in self.values.items())}>"


def _ipywidgets() -> Any:
    try:
        import ipywidgets
    except ImportError:
        raise failure("package-missing", "controls need ipywidgets", help="pip install ipywidgets") from None
    return ipywidgets
