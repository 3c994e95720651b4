//! Runs the real binary in a pseudo-terminal, and reads its screen.

use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use base64::Engine;
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize};

/// Only ever waited out by a run that fails.
const PATIENCE: Duration = Duration::from_secs(120);
const FRAME_START: &[u8] = b"\x1b[?2026h";
const FRAME_END: &[u8] = b"\x1b[?2026l";

#[derive(Default)]
pub struct Effects {
    pub clipboard: Option<String>,
    pub title_was_set: bool,
}

impl vt100::Callbacks for Effects {
    fn set_window_title(&mut self, _: &mut vt100::Screen, _: &[u8]) {
        self.title_was_set = true;
    }

    fn copy_to_clipboard(&mut self, _: &mut vt100::Screen, _: &[u8], data: &[u8]) {
        self.clipboard = String::from_utf8(base64::engine::general_purpose::STANDARD.decode(data).unwrap()).ok();
    }
}

pub struct Display {
    pub parser: vt100::Parser<Effects>,
    pub frames: usize,
    is_closed: bool,
}

impl Display {
    pub fn text(&self) -> String {
        let screen = self.parser.screen();
        screen.rows(0, screen.size().1.get()).map(|row| format!("{}\n", row.trim_end())).collect()
    }
}

pub struct Terminal {
    pub child: Box<dyn Child + Send + Sync>,
    _master: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    display: Arc<(Mutex<Display>, Condvar)>,
}

impl Terminal {
    /// `folder` is both the current folder and mcplint's home.
    pub fn launch(folder: &Path, (cols, rows): (u16, u16), arguments: &[&str], variables: &[(&str, &str)]) -> Terminal {
        Terminal::run(env!("CARGO_BIN_EXE_mcplint"), folder, (cols, rows), arguments, variables)
    }

    pub fn run(
        program: &str,
        folder: &Path,
        (cols, rows): (u16, u16),
        arguments: &[&str],
        variables: &[(&str, &str)],
    ) -> Terminal {
        let pty = portable_pty::native_pty_system().openpty(PtySize { rows, cols, ..PtySize::default() }).unwrap();
        let mut command = CommandBuilder::new(program);
        command.args(arguments);
        command.cwd(folder);
        command.env_clear();
        command.env("MCPLINT_NO_CONFIG", "1");
        [("TERM", "xterm-256color"), ("TZ", "UTC0"), ("MCPLINT_HOME", ".")]
            .iter()
            .chain(variables)
            .for_each(|(name, value)| command.env(name, value));
        let child = pty.slave.spawn_command(command).unwrap();
        let [rows, cols] = [rows, cols].map(|cells| NonZeroU16::new(cells).unwrap());
        let parser = vt100::Parser::new_with_callbacks(rows, cols, 0, Effects::default());
        let display = Arc::new((Mutex::new(Display { parser, frames: 0, is_closed: false }), Condvar::new()));
        let (output, shared) = (pty.master.try_clone_reader().unwrap(), Arc::clone(&display));
        std::thread::spawn(move || show(output, &shared));
        Terminal { child, keyboard: pty.master.take_writer().unwrap(), _master: pty.master, display }
    }

    pub fn press(&mut self, keys: &str) -> &mut Terminal {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn until<T>(&self, what: &str, mut look: impl FnMut(&Display) -> Option<T>) -> T {
        let (display, changed) = &*self.display;
        let mut found = None;
        let waiting = |display: &mut Display| {
            found = look(display);
            found.is_none() && !display.is_closed
        };
        let text = changed
            .wait_timeout_while(display.lock().unwrap(), PATIENCE, waiting)
            .map(|(display, _)| found.is_none().then(|| display.text()));
        let text = text.unwrap().unwrap_or_default();
        found.unwrap_or_else(|| panic!("waited in vain for {what}:\n{text}"))
    }

    /// The screen, once it shows `text`.
    pub fn shows(&self, text: &str) -> String {
        self.until(text, |display| Some(display.text()).filter(|screen| screen.contains(text)))
    }

    pub fn hides(&self, text: &str) -> String {
        self.until(&format!("no {text}"), |display| Some(display.text()).filter(|screen| !screen.contains(text)))
    }

    /// The exit code and what is left on the screen, which has to be as it was found.
    pub fn end(&mut self) -> (u32, String) {
        let text = self.until("the end", |display| {
            let screen = display.is_closed.then(|| display.parser.screen())?;
            let has_mouse = screen.mouse_protocol_mode() != vt100::MouseProtocolMode::None;
            Some((display.text(), screen.alternate_screen() || screen.hide_cursor() || has_mouse))
        });
        assert!(!text.1, "the terminal was not restored");
        (self.child.wait().unwrap().exit_code(), text.0)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if self.child.try_wait().is_ok_and(|status| status.is_none()) {
            let _ = self.child.kill();
        }
    }
}

/// Holds back a frame until all of it has come, as a terminal does.
fn show(mut output: impl Read, (display, changed): &(Mutex<Display>, Condvar)) {
    let (mut held, mut buffer) = (Vec::new(), [0; 16384]);
    loop {
        let count = output.read(&mut buffer).unwrap_or(0);
        held.extend(&buffer[..count]);
        let last = |mark| memchr::memmem::rfind(&held, mark);
        let unfinished = last(FRAME_START).filter(|start| Some(*start) > last(FRAME_END));
        let torn_mark = last(b"\x1b").filter(|at| FRAME_START.starts_with(&held[*at..]));
        let whole: Vec<u8> =
            held.drain(..unfinished.or(torn_mark).filter(|_| count > 0).unwrap_or(held.len())).collect();
        let mut display = display.lock().unwrap();
        display.frames += memchr::memmem::find_iter(&whole, FRAME_END).count();
        display.parser.process(&whole);
        display.is_closed = count == 0;
        changed.notify_all();
        if display.is_closed {
            return;
        }
    }
}
