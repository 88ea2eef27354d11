"""The colour theme: neutral greys, so that the surroundings do not bias the perception of the image's colours."""

from string import Template

from PySide6.QtCore import QDir, Qt
from PySide6.QtGui import QColor, QIcon, QPalette
from PySide6.QtWidgets import QApplication

from rawdenoise_gui.paths import RESOURCES

COLOURS = {
    "canvas": "#161616",
    "panel": "#222222",
    "control": "#333333",
    "hover": "#404040",
    "line": "#3a3a3a",
    "text": "#e2e2e2",
    "muted": "#a0a0a0",
    "disabled": "#686868",
    "accent": "#7fb2e5",
    "good": "#8cc596",
    "warning": "#e3bd72",
    "bad": "#ec8f86",
}

_ROLES = {
    QPalette.ColorRole.Window: "panel",
    QPalette.ColorRole.Base: "canvas",
    QPalette.ColorRole.AlternateBase: "panel",
    QPalette.ColorRole.Button: "control",
    QPalette.ColorRole.ToolTipBase: "control",
    QPalette.ColorRole.WindowText: "text",
    QPalette.ColorRole.Text: "text",
    QPalette.ColorRole.ButtonText: "text",
    QPalette.ColorRole.ToolTipText: "text",
    QPalette.ColorRole.PlaceholderText: "muted",
    QPalette.ColorRole.Highlight: "accent",
    QPalette.ColorRole.Link: "accent",
    QPalette.ColorRole.HighlightedText: "canvas",
}


def get_colour(name: str, alpha: int = 255) -> QColor:
    colour = QColor(COLOURS[name])
    colour.setAlpha(alpha)
    return colour


def apply_theme(application: QApplication) -> None:
    application.setStyle("Fusion")
    application.styleHints().setColorScheme(Qt.ColorScheme.Dark)
    palette = QPalette(get_colour("control"), get_colour("panel"))
    for role, name in _ROLES.items():
        palette.setColor(role, get_colour(name))
        if name == "text":
            palette.setColor(QPalette.ColorGroup.Disabled, role, get_colour("disabled"))
    application.setPalette(palette)
    QDir.setSearchPaths("icons", [str(RESOURCES / "icons")])
    application.setStyleSheet(Template((RESOURCES / "style.qss").read_text(encoding="utf-8")).substitute(COLOURS))
    application.setWindowIcon(QIcon("icons:rawdenoise.svg"))
