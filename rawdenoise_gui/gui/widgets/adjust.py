"""The controls for the model, noise reduction, sharpening and lens corrections, and for developing."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QPushButton, QWidget

from rawdenoise_gui.gui.controllers.photo import PhotoController
from rawdenoise_gui.gui.controllers.presets import PresetController
from rawdenoise_gui.gui.formatting import describe_damaged_models, format_tooltip
from rawdenoise_gui.gui.state import commands
from rawdenoise_gui.gui.state.session import WhiteBalance
from rawdenoise_gui.gui.widgets.actions import Action, ActionMap
from rawdenoise_gui.gui.widgets.common import Button, ComboBox, ElidedLabel, Label, Separator, ToolButton
from rawdenoise_gui.gui.widgets.layouts import STRETCH, Column, Form, Row
from rawdenoise_gui.gui.widgets.models import SubmenuComboBox, populate_models
from rawdenoise_gui.gui.widgets.presets import PresetMenu
from rawdenoise_gui.gui.widgets.slider import Slider
from rawdenoise_gui.isp.develop import MAX_EXPOSURE
from rawdenoise_gui.settings import Settings

_QUALITIES = {"Off": None, "On, 8 times as slow": ""}  # a model's name averages with that model too

_SLIDERS = {  # by field of `Settings`: the label, the minimum and the tooltip
    "strength": ("Strength", 0, "How much of the noise goes. At 0 the photo is untouched."),
    "luminance": ("Luminance", 0, "Lower this to keep some light and dark speckle, while colour noise still goes."),
    "colour": ("Colour", 0, "Lower this to keep some coloured speckle."),
    "shadows": ("Shadows", -1, "Left keeps more texture in dark parts. Right smooths them, grain included."),
    "highlights": (
        "Highlights",
        -1,
        "Left keeps more texture in bright parts. Right smooths them, grain included.",
    ),
    "grain": ("Grain", 0, "Gives back fine, colourless grain, so that skin and foliage do not look waxy."),
    "sharpen": ("Sharpening", 0, "Restores detail that the lens blurred. Judge it at 100%."),
}


def _create_slider(name: str) -> Slider:
    label, minimum, tooltip = _SLIDERS[name]

    def format_value(value: float) -> str:
        return f"{value:+.0%}" if minimum and value else f"{value:.0%}"

    slider = Slider(label, (minimum, 1), 0.01, getattr(Settings, name) or 0, format_value, typed_unit=0.01)
    slider.setToolTip(tooltip)
    return slider


class AdjustPanel(QWidget):
    def __init__(self, preview: PhotoController, presets: PresetController, actions: ActionMap) -> None:
        super().__init__()
        self._preview, self._session, self._picker = preview, preview.session, actions[Action.PICK_WHITE]
        session, execute = preview.session, preview.session.execute
        self.model = SubmenuComboBox("Model", {"Automatic": None})
        self.quality = SubmenuComboBox("Extra quality", _QUALITIES)
        self.quality.setToolTip("A little cleaner, and eight or more times as slow: the mean of several results.")
        self.comparison = SubmenuComboBox("Compare with", {"The original": None})
        self.comparison.setToolTip("Choose a second model to see both on the same spot.")
        self.weights, self.scope, self.warnings = ElidedLabel(), Label(role="muted"), Label(role="warning", wrap=True)
        self.sliders = {name: _create_slider(name) for name in _SLIDERS}
        self.strength, self.grain = self.sliders["strength"], self.sliders["grain"]
        self.lens_corrections = QCheckBox("Lens corrections")
        self.lens_corrections.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.lens_corrections.setToolTip("Corrects distortion, dark corners and colour fringes, if the file says how.")
        self.origin, self.presets = ElidedLabel(), QPushButton("Presets")
        self.presets.setMenu(PresetMenu(presets, actions, self))
        self.presets.setProperty("role", "menu")
        self.exposure = Slider("Exposure", (-2, MAX_EXPOSURE), 0.1, 0, lambda ev: f"{ev:+.1f} EV" if ev else "0 EV")
        self.white_balance = ComboBox("White balance", {origin.value: None for origin in WhiteBalance})
        models = Form({"Model": self.model, "Extra quality": self.quality})
        sliders = (
            Column(*self.sliders.values(), self.lens_corrections, spacing=2),
            Row(self.origin, self.presets, grow=self.origin),
        )
        denoising = models, self.weights, Button(actions[Action.FINETUNE]), *sliders, self.warnings
        heading = Row(Label("Preview", "heading"), STRETCH, self.scope)
        exposure = Row(self.exposure, ToolButton(actions[Action.AUTO_EXPOSURE]), spacing=2, grow=self.exposure)
        viewing = Form({"White balance": self.white_balance, "Compare with": self.comparison})
        self.setLayout(Column(*denoising, 4, Separator(), 2, heading, exposure, viewing, STRETCH, margin=12))

        self.model.chosen.connect(lambda name: execute(commands.set_settings, model=name))
        self.quality.chosen.connect(self._on_quality_chosen)
        self.comparison.chosen.connect(lambda name: execute(commands.set_comparison_model, name))
        for name, slider in self.sliders.items():
            slider.moved.connect(partial(self._on_slider_moved, name))
        self.lens_corrections.clicked.connect(lambda is_on: execute(commands.set_settings, lens_corrections=is_on))
        self.exposure.moved.connect(lambda stops: execute(commands.set_exposure, stops, session.state.selection))
        self.white_balance.activated.connect(self._on_white_balance_chosen)
        session.models_changed.connect(self._populate_models)
        for signal in (session.changed, preview.denoiser.progressed, self._picker.toggled):
            signal.connect(self.refresh)
        self.refresh()

    def refresh(self) -> None:
        state = self._session.state
        settings, edits = state.settings, state.current_edits
        self.model.show_value(settings.model)
        self.comparison.show_value(state.comparison_model)
        second = next(iter(settings.average_with), "")
        self.quality.show_value(second if settings.self_ensemble else None, f"On, with {second}")
        for name, slider in self.sliders.items():
            slider.show_value(settings.sharpening if name == "sharpen" else getattr(settings, name))
        self.sliders["sharpen"].default = settings.default_sharpening
        self.lens_corrections.setChecked(settings.lens_corrections)
        self.lens_corrections.setVisible(not settings.is_dng)
        self.origin.setText(self._describe_origin())
        self.exposure.show_value(edits.develop_settings.exposure)
        origin = WhiteBalance.PICKED if self._picker.isChecked() else edits.white_balance
        self.white_balance.setCurrentText(origin.value)
        self.white_balance.setEnabled(bool(self._preview.photo))
        name = settings.format.upper()
        self.scope.setText("never changes the DNG" if settings.is_dng else f"goes into the {name}")
        caches = self._preview.denoiser.caches
        self.weights.setText(self._describe_model())
        warnings = [*(caches[0].warnings if caches else ()), *describe_damaged_models(state.damaged_models)]
        if self._preview.shows_result:
            warnings = [
                "RawDenoise made this file, and does not denoise it again. Open its original to change the result."
            ]
        self.warnings.setText("\n".join(warnings))
        self.warnings.setVisible(bool(warnings))

    def _describe_origin(self) -> str:
        state = self._session.state
        if len(state.selection) > 1:
            return f"Changes {len(state.selection):,} photos"
        if state.current_edits.own_settings:
            return "This photo’s own settings"
        preset = state.get_automatic_preset(state.current)
        return f"From “{preset.name}”" if preset else "Default settings"

    def _describe_model(self) -> str:
        if not self._preview.denoiser.caches:
            return ""
        cache = self._preview.denoiser.caches[0]
        model, device_name = cache.model, cache.ensemble.first.device_name
        self.weights.setToolTip(
            format_tooltip(f"{model.description}\nWeights: {cache.weights}\nRuns on: {device_name}")
        )
        note = ", made for this camera" if model.group == "camera" and not self._session.state.settings.model else ""
        return f"Using {model.name}{note}"

    def _populate_models(self) -> None:
        models = self._session.state.models
        for box, none_text in ((self.model, "Automatic"), (self.comparison, "The original")):
            populate_models(box, none_text, [model for model in models if model.group != "challenge"])
            box.set_submenu("Research models", [model for model in models if model.group == "challenge"])
        self.quality.clear()
        for text, value in _QUALITIES.items():
            self.quality.addItem(text, value)
        self.quality.set_submenu("On, with a second model", [model for model in models if not model.camera])
        self.quality.view().setMinimumWidth(self.quality.view().sizeHintForColumn(0) + 24)
        self.refresh()

    def _on_slider_moved(self, name: str, value: float) -> None:
        follows_format = name == "sharpen" and value == self._session.state.settings.default_sharpening
        self._session.execute(commands.set_settings, **{name: None if follows_format else value})

    def _on_quality_chosen(self, name: str | None) -> None:
        self._session.execute(
            commands.set_settings, self_ensemble=name is not None, average_with=(name,) if name else ()
        )

    def _on_white_balance_chosen(self) -> None:
        origin = WhiteBalance(self.white_balance.currentText())
        self._picker.setChecked(origin is WhiteBalance.PICKED)
        if origin is WhiteBalance.AS_SHOT:
            self._session.execute(commands.set_white_balance, origin)
        elif origin is WhiteBalance.AUTO:
            self._preview.apply_auto_white_balance()
