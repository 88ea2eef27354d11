"""Replaces the stock hook, which adds TLS plugins and OpenSSL. The window only opens a local socket."""

from PyInstaller.utils.hooks.qt import add_qt6_dependencies

hiddenimports, _, _ = add_qt6_dependencies(__file__)
