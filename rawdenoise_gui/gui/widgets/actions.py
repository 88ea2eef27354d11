"""Every action of the main window, with its menu and shortcuts. `handlers.py` binds each to its behaviour."""

from enum import Enum
from typing import NamedTuple

from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QMainWindow

from rawdenoise_gui.gui.state.preferences import ViewMode

type ActionMap = dict[Action, QAction]
_FILE, _EDIT, _PHOTO, _VIEW = "&File", "&Edit", "&Photo", "&View"
_SAVE, _CAMERA, _HELP = "&Save", "&Camera", "&Help"


class Spec(NamedTuple):
    menu: str
    text: str
    keys: tuple[str, ...] = ()
    button_text: str = ""
    checkable: bool = False
    separator: bool = False  # above the menu item

    @property
    def native_keys(self) -> str:
        return " or ".join(QKeySequence(key).toString(QKeySequence.SequenceFormat.NativeText) for key in self.keys[:2])

    @property
    def plain_text(self) -> str:
        return self.text.replace("&", "").rstrip("…")


class Action(Enum):
    """In the order of the menus."""

    OPEN = Spec(_FILE, "&Open Photos…", ("Ctrl+O",), "Open photos…")
    OPEN_DIRECTORY = Spec(_FILE, "Open &Folder…", ("Ctrl+Shift+O",), "Open a folder…")
    OPEN_RECENT = Spec(_FILE, "Open Recen&t")
    OPEN_SAMPLE = Spec(_FILE, "Open the Sa&mple", button_text="Try the sample")
    WATCH = Spec(_FILE, "&Watch a Folder…", separator=True)
    STOP_WATCHING = Spec(_FILE, "&Stop Watching", button_text="Stop watching")
    REMOVE = Spec(_FILE, "&Remove from Filmstrip", ("Ctrl+W",), separator=True)
    REMOVE_ALL = Spec(_FILE, "Close &All", ("Ctrl+Shift+W",))
    SAVE_SHEET = Spec(_FILE, "Save &Comparison Sheet…", ("Ctrl+P",), separator=True)
    QUIT = Spec(_FILE, "&Quit", ("Ctrl+Q",), separator=True)

    UNDO = Spec(_EDIT, "&Undo", ("Ctrl+Z",))
    REDO = Spec(_EDIT, "&Redo", ("Ctrl+Shift+Z", "Ctrl+Y"))
    SELECT_ALL = Spec(_EDIT, "Select &All", ("Ctrl+A",), separator=True)
    SELECT_CURRENT = Spec(_EDIT, "Select &Only This Photo", ("Ctrl+Shift+A",))
    COPY_SETTINGS = Spec(_EDIT, "&Copy Settings", ("Ctrl+C",), separator=True)
    PASTE_SETTINGS = Spec(_EDIT, "&Paste Settings", ("Ctrl+V",))
    RESET_SETTINGS = Spec(_EDIT, "R&eset Settings")
    SET_DEFAULTS = Spec(_EDIT, "Make These Settings the &Default")
    SAVE_PRESET = Spec(_EDIT, "&Save as a Preset…")

    PREVIOUS = Spec(_PHOTO, "&Previous Photo", ("Left", "PgUp"))
    NEXT = Spec(_PHOTO, "&Next Photo", ("Right", "PgDown"))
    RATE_0 = Spec(_PHOTO, "No Stars", ("0",), separator=True)
    RATE_1 = Spec(_PHOTO, "★", ("1",))
    RATE_2 = Spec(_PHOTO, "★★", ("2",))
    RATE_3 = Spec(_PHOTO, "★★★", ("3",))
    RATE_4 = Spec(_PHOTO, "★★★★", ("4",))
    RATE_5 = Spec(_PHOTO, "★★★★★", ("5",))
    REJECT = Spec(_PHOTO, "Re&ject", ("X",))
    MERGE = Spec(_PHOTO, "&Merge a Burst…", ("Ctrl+Shift+M",), separator=True)
    AUTO_EXPOSURE = Spec(_PHOTO, "&Auto Exposure", ("E",), "Auto", separator=True)
    COPY_EXPOSURE = Spec(_PHOTO, "Use This &Exposure for All Photos")
    PICK_WHITE = Spec(_PHOTO, "Pick &White Balance", ("W",), checkable=True)
    ADD_CROP = Spec(_PHOTO, "Add a &Loupe", ("A",), separator=True)
    NEXT_CROP = Spec(_PHOTO, "Ne&xt Loupe", ("C",))
    REMOVE_CROP = Spec(_PHOTO, "&Remove the Loupe", ("Del", "Backspace"))
    ATTACH_REFERENCE = Spec(_PHOTO, "Attach a Clean Re&ference…", button_text="Attach a clean shot…", separator=True)
    DETACH_REFERENCE = Spec(_PHOTO, "&Detach the Reference", button_text="Detach")
    STOP_PREVIEW = Spec(_PHOTO, "&Stop the Preview", ("Esc",), "Stop", separator=True)
    RESUME_PREVIEW = Spec(_PHOTO, "Res&ume the Preview", button_text="Resume")

    VIEW_SPLIT = Spec(_VIEW, "&Split", ("S",), "Split", checkable=True)
    VIEW_SIDE_BY_SIDE = Spec(_VIEW, "Side b&y Side", ("Y",), "Side by side", checkable=True)
    VIEW_RESULT = Spec(_VIEW, "&Denoised Only", ("D",), "Denoised", checkable=True)
    VIEW_REMOVED = Spec(_VIEW, "What Was &Removed", ("R",), "Removed", checkable=True)
    VIEW_ORIGINAL = Spec(_VIEW, "&Original (Hold the Key)", ("B", "\\"), "Original", checkable=True)
    ZOOM_FIT = Spec(_VIEW, "&Fit", ("Ctrl+0",), "Fit", separator=True)
    ZOOM_ACTUAL = Spec(_VIEW, "&100%", ("Ctrl+1",), "1:1")
    TOGGLE_ZOOM = Spec(_VIEW, "Fit or 100%", ("Z",))
    ZOOM_IN = Spec(_VIEW, "Zoom &In", ("+", "=", "Ctrl++", "Ctrl+="), "+")
    ZOOM_OUT = Spec(_VIEW, "Zoom O&ut", ("-", "Ctrl+-"), "−")
    SHOW_FILMSTRIP = Spec(_VIEW, "Films&trip", ("F6",), checkable=True, separator=True)
    SHOW_CROPS = Spec(_VIEW, "&Loupes", ("F7",), "Loupes", checkable=True)
    SHOW_PANEL = Spec(_VIEW, "&Panel", ("F8",), checkable=True)
    NEXT_TAB = Spec(_VIEW, "Denoise or &Measure", ("M",))
    FULL_SCREEN = Spec(_VIEW, "Full Scree&n", ("F11",), checkable=True)

    SAVE = Spec(_SAVE, "&Save Selected Photos", ("Ctrl+S",), "Save this photo")
    SAVE_ALL = Spec(_SAVE, "Save &All Photos", ("Ctrl+Shift+S",), "Save all")
    CHOOSE_DESTINATION = Spec(_SAVE, "Choose the &Destination…", ("Ctrl+D",))
    SHOW_SAVE_OPTIONS = Spec(_SAVE, "&Names and Options…", ("Ctrl+,",), "Options…")
    PAUSE_BATCH = Spec(_SAVE, "&Pause Saving", ("P",), "Pause", checkable=True, separator=True)
    CANCEL_BATCH = Spec(_SAVE, "&Cancel Saving", ("Ctrl+.",), "Cancel")
    RETRY_BATCH = Spec(_SAVE, "&Retry or Resume Saving", ("Ctrl+R",), "Retry")
    SHOW_SUMMARY = Spec(_SAVE, "Su&mmary…", button_text="Details…", separator=True)
    SHOW_RESULTS = Spec(_SAVE, "Show in &Folder", button_text="Show in folder")
    EDIT_RESULT = Spec(_SAVE, "Open the Result in My &Editor", ("Ctrl+E",))
    EDIT_RESULT_IN = Spec(_SAVE, "&Open the Result In…")
    EDIT_RESULTS = Spec(_SAVE, "Open the &Last Saved In…", ("Ctrl+Shift+E",), "Open in…")

    FINETUNE = Spec(_CAMERA, "&Teach It Your Camera…", ("Ctrl+T",), "Teach it your camera…")
    USE_DARKS = Spec(_CAMERA, "Use These &Darks…")
    MANAGE_CAMERAS = Spec(_CAMERA, "&My Cameras…", ("Ctrl+Shift+T",))

    SHOW_MANUAL = Spec(_HELP, "&Manual", ("Shift+F1",))
    SHOW_SHORTCUTS = Spec(_HELP, "&Keyboard Shortcuts", ("F1",))
    SHOW_LOG = Spec(_HELP, "Show the &Log", button_text="Show the log")
    SHOW_ABOUT = Spec(_HELP, "&About RawDenoise")


VIEW_ACTIONS = {mode: Action[f"VIEW_{mode.name}"] for mode in ViewMode}
RATING_ACTIONS = {stars: Action[f"RATE_{stars}"] for stars in range(6)} | {-1: Action.REJECT}


def build_actions(window: QMainWindow) -> ActionMap:
    """Create a QAction for each `Action`, in the menu bar of `window`."""
    menus = {title: window.menuBar().addMenu(title) for title in dict.fromkeys(key.value.menu for key in Action)}
    actions, view_group = {}, QActionGroup(window)
    for key in Action:
        spec = key.value
        action = actions[key] = QAction(spec.text, window, checkable=spec.checkable, iconText=spec.button_text)
        action.setShortcuts([QKeySequence(shortcut) for shortcut in spec.keys])
        action.setAutoRepeat(not spec.checkable and key not in RATING_ACTIONS.values())
        action.setToolTip(spec.plain_text + (f"   {spec.native_keys}" if spec.keys else ""))
        if key in VIEW_ACTIONS.values():
            view_group.addAction(action)
        if spec.separator:
            menus[spec.menu].addSeparator()
        menus[spec.menu].addAction(action)
    return actions
