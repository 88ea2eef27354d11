"""Replaces the stock hook, whose plugins bring along QML and PDF."""

from pathlib import Path

from PyInstaller.utils.hooks.qt import add_qt6_dependencies

PLUGINS = (
    *("qwindows", "qcocoa", "qxcb", "qwayland"),
    *("xdg-shell", "adwaita", "bradient", "qt-plugin-wayland-egl"),  # a window and its frame on Wayland
    *("qgtk3", "qxdgdesktopportal"),  # the desktop's own file dialogs
    *("composeplatforminputcontextplugin", "ibusplatforminputcontextplugin"),
    *("qsvg", "qsvgicon"),
)

hiddenimports, all_plugins, _ = add_qt6_dependencies(__file__)
binaries = [(source, target) for source, target in all_plugins if Path(source).stem.removeprefix("lib") in PLUGINS]
