//! What each key and click asks for.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEventKind};
use ratatui::layout::Position;

const WHEEL_LINES: isize = 3;

/// For the help screen.
pub const HELP: [(&str, &str); 17] = [
    ("0-6  Tab", "choose a view; Shift-Tab goes back"),
    ("↑ ↓  k j", "move; also PgUp PgDn, Home End, g G and the mouse"),
    ("Enter → l", "open the detail; on a finding or server, list its messages"),
    ("Esc ← h", "go back; Esc then clears the filter"),
    ("Space", "fold or unfold a group, headers or JSON"),
    ("n  N", "next and previous finding"),
    ("/", "filter and search"),
    ("r  R", "send the call again on a new session; R first shows where to"),
    ("e", "edit its arguments first; under Tools, start a new call"),
    ("x  X", "clear the view, and bring it back; the report keeps all"),
    ("f  p", "follow the newest traffic; pause the view"),
    ("m", "mute or unmute the rule in the TUI"),
    ("y  c", "copy the message; copy the request as a curl command"),
    ("s", "save this conversation as a capture of its own"),
    ("[  ]", "previous and next capture, under `mcplint watch`"),
    ("Ctrl-Z", "suspend, until `fg`"),
    ("q", "quit and print the summary"),
];

/// What the keys are for at the moment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Browsing,
    Typing,
    Asking,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resend {
    AsItWas,
    Edited,
    /// The question comes even if it need not, as it is the way to change the destination.
    Asking,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Yes,
    No,
    Edit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Motion {
    Lines(isize),
    HalfPages(isize),
    First,
    Last,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edit {
    Begin,
    Insert(String),
    Erase,
    Clear,
    Accept,
    Cancel,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Quit,
    /// Quits from anywhere.
    Interrupt,
    Suspend,
    Redraw,
    Help,
    /// By its number.
    Tab(usize),
    CycleTab(isize),
    CycleCapture(isize),
    Move(Motion),
    Enter,
    Right,
    Left,
    Escape,
    Fold,
    NextFinding {
        forward: bool,
    },
    Filter(Edit),
    Follow,
    Pause,
    Mute,
    Copy,
    Curl,
    Save,
    Resend(Resend),
    Answer(Answer),
    ClearView,
    RestoreView,
    Click(Position),
    Wheel(Position, isize),
}

pub fn action(event: &Event, mode: Mode) -> Option<Action> {
    let is_typing = mode == Mode::Typing;
    match event {
        Event::Key(key) if key.kind == KeyEventKind::Release => None,
        Event::Key(key) if key.modifiers == KeyModifiers::CONTROL => with_control(key.code, is_typing),
        Event::Key(key) if is_typing => typed(key),
        Event::Key(key) if mode == Mode::Asking => answered(key.code).map(Action::Answer),
        Event::Key(key) => pressed(key.code),
        Event::Paste(text) if is_typing => Some(Action::Filter(Edit::Insert(text.clone()))),
        Event::Mouse(mouse) => {
            let at = Position::new(mouse.column, mouse.row);
            match mouse.kind {
                MouseEventKind::Down(MouseButton::Left) => Some(Action::Click(at)),
                MouseEventKind::ScrollUp => Some(Action::Wheel(at, -WHEEL_LINES)),
                MouseEventKind::ScrollDown => Some(Action::Wheel(at, WHEEL_LINES)),
                _ => None,
            }
        }
        Event::Resize(..) => Some(Action::Redraw),
        _ => None,
    }
}

fn with_control(code: KeyCode, is_typing: bool) -> Option<Action> {
    Some(match code.as_char()? {
        'c' => Action::Interrupt,
        'z' => Action::Suspend,
        'u' if is_typing => Action::Filter(Edit::Clear),
        'h' if is_typing => Action::Filter(Edit::Erase),
        'u' => Action::Move(Motion::HalfPages(-1)),
        'd' => Action::Move(Motion::HalfPages(1)),
        'b' => Action::Move(Motion::HalfPages(-2)),
        'f' => Action::Move(Motion::HalfPages(2)),
        _ => return None,
    })
}

fn typed(key: &KeyEvent) -> Option<Action> {
    Some(Action::Filter(match key.code {
        KeyCode::Char(c) => Edit::Insert(c.into()),
        KeyCode::Backspace => Edit::Erase,
        KeyCode::Enter => Edit::Accept,
        KeyCode::Esc => Edit::Cancel,
        KeyCode::Up | KeyCode::Down => return pressed(key.code),
        _ => return None,
    }))
}

fn answered(code: KeyCode) -> Option<Answer> {
    match code {
        KeyCode::Char('y') => Some(Answer::Yes),
        KeyCode::Char('e') => Some(Answer::Edit),
        KeyCode::Char('n' | 'q') | KeyCode::Esc => Some(Answer::No),
        _ => None,
    }
}

fn pressed(code: KeyCode) -> Option<Action> {
    use KeyCode::*;
    Some(match code {
        Char('q') => Action::Quit,
        Char('?') | F(1) => Action::Help,
        Char(digit @ '0'..='9') => Action::Tab(digit as usize - '0' as usize),
        Tab => Action::CycleTab(1),
        BackTab => Action::CycleTab(-1),
        Char(']') => Action::CycleCapture(1),
        Char('[') => Action::CycleCapture(-1),
        Up | Char('k') => Action::Move(Motion::Lines(-1)),
        Down | Char('j') => Action::Move(Motion::Lines(1)),
        PageUp => Action::Move(Motion::HalfPages(-2)),
        PageDown => Action::Move(Motion::HalfPages(2)),
        Home | Char('g') => Action::Move(Motion::First),
        End | Char('G') => Action::Move(Motion::Last),
        Enter => Action::Enter,
        Right | Char('l') => Action::Right,
        Left | Char('h') => Action::Left,
        Esc => Action::Escape,
        Char(' ') => Action::Fold,
        Char('n') => Action::NextFinding { forward: true },
        Char('N') => Action::NextFinding { forward: false },
        Char('/') => Action::Filter(Edit::Begin),
        Char('f') => Action::Follow,
        Char('p') => Action::Pause,
        Char('m') => Action::Mute,
        Char('y') => Action::Copy,
        Char('c') => Action::Curl,
        Char('s') => Action::Save,
        Char('r') => Action::Resend(Resend::AsItWas),
        Char('R') => Action::Resend(Resend::Asking),
        Char('e') => Action::Resend(Resend::Edited),
        Char('x') => Action::ClearView,
        Char('X') => Action::RestoreView,
        _ => return None,
    })
}
