//! Takes over the terminal, lends it to an editor or the shell, and gives it back however the screen ends.

use std::io::{self, BufWriter, Stdout, Write};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use crossterm::event::{
    self, DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture, Event,
};
use crossterm::terminal::{
    self, BeginSynchronizedUpdate, EndSynchronizedUpdate, EnterAlternateScreen, LeaveAlternateScreen,
};
use crossterm::{cursor, execute, queue};
use ratatui::backend::CrosstermBackend;
use ratatui::style::Color;
use ratatui::{Frame, Terminal};

use crate::sync::lock;

/// Holds a whole frame, so that the terminal never shows half of one.
const BUFFER_BYTES: usize = 256 * 1024;
/// How long it takes the reader of keys to let go of the terminal.
const POLL: Duration = Duration::from_millis(100);

pub struct Tui {
    pub events: Receiver<Event>,
    /// Its own clean-up panics when the terminal has gone away.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    is_plain: bool,
    keyboard: Arc<Keyboard>,
    /// The process was stopped and has gone on, and the shell has had the terminal meanwhile.
    has_continued: Arc<AtomicBool>,
}

/// Keeps the reader of keys from taking those that are meant for another program.
#[derive(Default)]
struct Keyboard {
    is_lent: AtomicBool,
    reading: Mutex<()>,
}

impl Keyboard {
    fn read(&self, sender: &Sender<Event>) -> Option<()> {
        loop {
            let reading = lock(&self.reading);
            if self.is_lent.load(Ordering::SeqCst) {
                drop(reading);
                std::thread::sleep(POLL / 10);
            } else if event::poll(POLL).ok()? {
                sender.send(event::read().ok()?).ok()?;
            }
        }
    }
}

impl Tui {
    pub fn enter() -> io::Result<Tui> {
        let terminal = Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(BUFFER_BYTES, io::stdout())))?;
        let (sender, events) = mpsc::channel();
        let is_plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let (keyboard, has_continued) = (Arc::<Keyboard>::default(), Arc::default());
        #[cfg(unix)]
        signal_hook::flag::register(signal_hook::consts::SIGCONT, Arc::clone(&has_continued))?;
        let terminal = ManuallyDrop::new(terminal);
        let tui = Tui { events, terminal, is_plain, keyboard: Arc::clone(&keyboard), has_continued };
        take_over()?;
        // Listens for a change of size from now on, rather than from the thread's first read.
        event::poll(Duration::ZERO)?;
        std::thread::spawn(move || keyboard.read(&sender));
        Ok(tui)
    }

    /// Lets `work` have the terminal as it was found.
    pub fn lend<T>(&mut self, work: impl FnOnce() -> T) -> T {
        self.keyboard.is_lent.store(true, Ordering::SeqCst);
        drop(lock(&self.keyboard.reading));
        give_back();
        let done = work();
        self.retake();
        self.keyboard.is_lent.store(false, Ordering::SeqCst);
        done
    }

    /// Does what Ctrl-Z does outside raw mode: it stops the whole job, unless no shell could continue that.
    pub fn suspend(&mut self) {
        #[cfg(unix)]
        self.lend(|| {
            let _ = rustix::process::kill_current_process_group(rustix::process::Signal::TSTP);
            // Another thread may be the one that gets the signal.
            std::thread::sleep(POLL / 2);
        });
    }

    /// Says whether the screen has to be drawn again, after a signal had stopped the process.
    pub fn recover(&mut self) -> bool {
        let has_continued = self.has_continued.load(Ordering::SeqCst);
        if has_continued {
            self.retake();
        }
        has_continued
    }

    fn retake(&mut self) {
        self.has_continued.store(false, Ordering::SeqCst);
        // Raw mode is set only if it is thought to be off.
        let _ = terminal::disable_raw_mode().and_then(|()| take_over());
        let _ = execute!(io::stdout(), terminal::Clear(terminal::ClearType::All));
        // Both buffers are now empty, so the next frame is drawn whole.
        self.terminal.swap_buffers();
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        let is_plain = self.is_plain;
        queue!(self.terminal.backend_mut(), BeginSynchronizedUpdate)?;
        self.terminal.draw(|frame| {
            draw(frame);
            for cell in frame.buffer_mut().content.iter_mut().filter(|_| is_plain) {
                cell.set_fg(Color::Reset);
            }
        })?;
        execute!(self.terminal.backend_mut(), EndSynchronizedUpdate)
    }

    /// Asks the terminal to set the clipboard (OSC 52), which also works over SSH.
    pub fn copy(&mut self, text: &str) {
        let mut stdout = io::stdout();
        let _ = write!(stdout, "\x1b]52;c;{}\x07", BASE64.encode(text)).and_then(|()| stdout.flush());
    }
}

/// Also runs when a panic unwinds.
impl Drop for Tui {
    fn drop(&mut self) {
        self.keyboard.is_lent.store(true, Ordering::SeqCst);
        give_back();
    }
}

fn take_over() -> io::Result<()> {
    terminal::enable_raw_mode()?;
    execute!(io::stdout(), EnterAlternateScreen, EnableMouseCapture)?;
    // Older Windows consoles lack it.
    let _ = execute!(io::stdout(), EnableBracketedPaste);
    Ok(())
}

fn give_back() {
    let _ = execute!(io::stdout(), DisableBracketedPaste);
    let _ = execute!(io::stdout(), DisableMouseCapture, LeaveAlternateScreen, cursor::Show);
    let _ = terminal::disable_raw_mode();
}
