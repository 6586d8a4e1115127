"""The one way to build a form, in a dialog or on the page.

A form opens on what is stored, and its widgets' state belongs to that one opening. It saves through
one service call, which it gives what it opened on and the effects that the user has confirmed.
A refusal that names a key of the workspace file is shown under that key's field.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any, Concatenate, Generic, Literal, NoReturn, ParamSpec, TypeVar, cast
from uuid import uuid4

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from core.errors import BynineError, InputError, StaleError, UnconfirmedError
from core.text import listed
from pages.widgets import error_words, keyboard
from pages.widgets.text import errors_shown, plain, show_error

P = ParamSpec("P")
T = TypeVar("T")
W = TypeVar("W", bound=Callable[..., Any])

_MAX_EFFECTS = 20

_CAN_WRAP = ("multiselect", "checkbox", "toggle", "pills", "segmented_control")


class Form(Generic[T]):
    def __init__(self, stored: T, *, is_live: bool = True) -> None:
        self.stored = stored
        self.confirmed: Collection[str] = ()
        self.is_saved = False
        self.keep: dict[str, Any] = {}  # goes into the session's state once it is saved
        self._id, self._is_live = uuid4().hex, is_live
        self._opened_with: dict[str, Any] = {}
        self._asked: Collection[str] = ()
        self._pressed = ""
        # By the file's key: the field's label, and the place under it in this drawing of the page.
        self._error_places: dict[str, tuple[str, DeltaGenerator]] = {}

    def key(self, label: str) -> str:
        return f"{self._id} {label}"

    def field(self, widget: W, name: str = "") -> W:
        """`form.field(st.text_input)("Name", ...)`. Fields that share a label each need a `key`.

        `name` is the field's key in the workspace file, if that is not its label in snake case.
        """

        def draw(label: str, *args: Any, **options: Any) -> Any:
            key = self.key(options.pop("key", label))
            if self._is_live:
                options["persist_state"] = "page"
            if getattr(widget, "__name__", "") in _CAN_WRAP:
                options.setdefault("wrap", True)  # or, in a column, its text is cut to one line
            value = widget(label, *args, key=key, **options)
            self._opened_with.setdefault(key, value)
            parent = getattr(widget, "__self__", None)  # such as the column of `column.selectbox`
            self.error_place(name or label.lower().replace(" ", "_"), label, parent)
            return value

        return cast(W, draw)

    def error_place(self, name: str, label: str, parent: DeltaGenerator | None = None) -> None:
        """Show errors about the key `name` here. `field` does this for each of its widgets."""
        self._error_places[name] = (label, parent.empty() if parent else st.empty())

    def start_drawing(self) -> None:
        self._error_places = {}

    def start_at(self, label: str, value: object) -> None:
        """Set a field's first value, for one that code sets or that can be cleared.

        Streamlit does not allow such a field to have a default.
        """
        st.session_state.setdefault(self.key(label), value)

    def secret(
        self, label: str, *, is_stored: bool, placeholder: str = "", help: str = "", name: str = ""
    ) -> str:
        """Draw a password field. Empty keeps the stored value, which the browser never gets."""
        return self.field(st.text_input, name)(
            label,
            type="password",
            autocomplete="new-password",
            # Tab moves to the eye inside the field and commits nothing, so commit at each key.
            live="0ms",
            placeholder="Leave empty to keep it" if is_stored else placeholder,
            help=help or None,
        )

    @property
    def is_edited(self) -> bool:
        state, opened = st.session_state, self._opened_with.items()
        return any(state.get(key, was) != was for key, was in opened)

    def button(self, label: str, **options: Any) -> bool:
        """Draw a button. Return whether it was pressed, or its effects were just confirmed."""
        draw: Any = st.button if self._is_live else st.form_submit_button
        is_pressed = draw(label, key=self.key(f"button {label}"), **options)
        if is_confirmed := st.session_state.get(self.key(f"button {label} anyway"), False):
            self.confirmed = self._asked
        if is_pressed or is_confirmed:
            self._pressed = label
        return bool(is_pressed or is_confirmed)

    @contextmanager
    def saved_by_enter(self) -> Iterator[None]:
        """Around the fields and buttons. Enter in a text field presses the primary button."""
        if not self._is_live:
            with st.form(self.key(""), border=False):
                yield
            return
        with st.container(key=f"{keyboard.SAVED_BY_ENTER}-{self._id}"):
            keyboard.handle_enter()
            yield

    def discard_button(self) -> None:
        """Draw a Discard button, for a form on the page, which has no X to close it."""
        if self.is_edited and self.button("Discard changes", type="tertiary"):
            self.close()

    @contextmanager
    def saving(self, done: str = "", *, doing: str = "Saving", about: str = "") -> Iterator[None]:
        """Wrap the service call. A refusal keeps what was typed, and success closes the form.

        An error that names no field is shown under the field whose key is `about`.
        """
        try:
            with st.spinner(doing):
                yield
                self.is_saved = True  # at once, as a second click interrupts whatever is drawn next
                self.keep.setdefault("form_done", done)
        except UnconfirmedError as error:
            self._asked = error.problems
            _show_effects(error.problems, "Nothing is saved yet. This change has other effects:")
            self.button(f"{self._pressed} anyway")
        except StaleError as error:
            st.error(f"{plain(error)} Close it, or discard your changes, to see what is stored.")
        except BynineError as error:
            self._show_error(error, about)
        else:
            self.close()

    @contextmanager
    def errors_shown(self) -> Iterator[None]:
        """Wrap work that checks the fields but saves nothing, such as a preview or a test."""
        try:
            yield
        except BynineError as error:
            self._show_error(error)

    def _show_error(self, error: BynineError, about: str = "") -> None:
        """Each problem goes under its field. The rest go here, which is by the button."""
        if isinstance(error, InputError):
            problems = [error_words.parsed(each) for each in error.problems]
        else:
            problems = [error_words.Problem("", "", error_words.in_page_words(str(error)))]
        by_field: dict[str, list[str]] = {}
        rest = []
        for problem in problems:
            if (key := problem.key or about) in self._error_places:
                by_field.setdefault(key, []).append(plain(problem.message))
            else:
                rest.append(str(problem))
        for name, messages in by_field.items():
            self._error_places[name][1].error("  \n".join(dict.fromkeys(messages)))
        if by_field:  # which may be out of sight, or folded away
            labels = [f"**{self._error_places[name][0]}**" for name in by_field]
            st.markdown(f":red[See the message under {listed(labels, 10)}.]")
        if rest:
            show_error(InputError(*rest))

    def say_when_done(self, done: str) -> None:
        """Inside `saving`, for a message that depends on the service's answer."""
        self.keep["form_done"] = done

    def close(self) -> NoReturn:
        self.is_saved = True
        st.session_state.update(self.keep)
        self.keep = {}
        st.rerun()


def dialog(
    title: str, *, width: Literal["small", "medium", "large"] = "small", live: bool = False
) -> Callable[[Callable[Concatenate[Form[None], P], None]], Callable[P, None]]:
    """Each call opens a new form, and its arguments are what was stored at that moment.

    Enter saves it. With `live`, it is drawn again at each change, so fields can come and go.
    """

    def decorate(draw: Callable[Concatenate[Form[None], P], None]) -> Callable[P, None]:
        @st.dialog(title, width=width)
        @wraps(draw)
        def show(form: Form[None], /, *args: P.args, **kwargs: P.kwargs) -> None:
            if form.is_saved:
                form.close()
            form.start_drawing()
            with errors_shown(), form.saved_by_enter():
                draw(form, *args, **kwargs)

        return lambda *args, **kwargs: show(Form(None, is_live=live), *args, **kwargs)

    return decorate


def on_page(name: str, stored: T) -> Form[T]:
    """Return the page's form of this name. It follows what is stored until it is edited."""
    form: Form[T] | None = st.session_state.get(f"form {name}")
    if form and form.is_saved and form.keep:  # a second click interrupted its closing
        form.close()
    if form is None or form.is_saved or (form.stored != stored and not form.is_edited):
        form = st.session_state[f"form {name}"] = Form(stored)
    form.start_drawing()
    return form


@contextmanager
def errors_about(name: str) -> Iterator[None]:
    """Around a check of one field, so that its refusal is shown under the field with that key."""
    try:
        yield
    except InputError as error:
        raise InputError(*(f"{name}: {problem}" for problem in error.problems)) from None


def confirm_removal(
    what: str, remove: Callable[[bool, Collection[str]], Sequence[str]], note: str = ""
) -> None:
    """Open a dialog that confirms a removal, listing what `remove(dry_run, confirmed)` returns."""
    try:
        effects: Sequence[str] | BynineError = remove(True, ())
    except BynineError as error:
        effects = error
    _removal(what, remove, note, effects)


def announce() -> None:
    """Say what the last form saved. The form itself is gone by then."""
    if done := st.session_state.pop("form_done", None):
        st.toast(plain(done), icon=":material/check:")


@dialog("Remove", live=True)
def _removal(
    form: Form[None],
    what: str,
    remove: Callable[[bool, Collection[str]], object],
    note: str,
    effects: Sequence[str] | BynineError,
) -> None:
    if isinstance(effects, BynineError):
        raise effects
    st.markdown(f"Remove **{plain(what)}**? {note}")
    if effects:
        _show_effects(effects)
    if form.button("Yes, remove", type="primary"):
        with form.saving(f"Removed {what}."):
            remove(False, {*effects, *form.confirmed})


def _show_effects(effects: Sequence[str], opening: str = "") -> None:
    lines = [plain(error_words.in_page_words(each)) for each in effects[:_MAX_EFFECTS]]
    if more := effects[_MAX_EFFECTS:]:
        lines.append(f"... and {len(more):,} more.")
    st.warning("\n- ".join([opening, *lines]))
