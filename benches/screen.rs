//! How long the screen takes to draw a key press, and how much memory it holds, with a long capture.
//!
//!     cargo bench --bench screen          # MESSAGES=50000 for a shorter one

#[allow(dead_code)]
#[path = "../tests/behaviour/screen/terminal.rs"]
mod terminal;
#[allow(dead_code)]
#[path = "../tests/behaviour/support/traffic.rs"]
mod traffic;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use terminal::Terminal;

const ROUNDS: usize = 30;

/// Each key is timed from its press to the end of the frame that follows.
const SCENARIOS: [(&str, &[&str]); 6] = [
    ("move", &["j", "j", "k"]),
    ("page", &["\x1b[6~", "\x1b[6~", "\x1b[5~"]),
    ("jump to an end", &["G", "g"]),
    ("next finding", &["n", "n", "N"]),
    ("switch view", &["2", "3", "4", "5", "1"]),
    ("type a filter", &["/", "m", "i", "l", "k", "\x15", "\r"]),
];

fn main() -> std::io::Result<()> {
    let wanted = std::env::var("MESSAGES").ok().and_then(|count| count.parse().ok()).unwrap_or(1_000_000);
    let folder = tempfile::tempdir()?;
    let messages = record(&folder.path().join("long.jsonl"), wanted)?;
    let started = Instant::now();
    let mut terminal = Terminal::launch(folder.path(), (160, 48), &["watch", "long.jsonl"], &[]);
    terminal.shows("■ ended");
    terminal.shows(&format!(" {messages} messages"));
    println!("{messages} messages judged and indexed in {:.1?}", started.elapsed());

    for (name, keys) in SCENARIOS {
        let mut times: Vec<Duration> = keys.repeat(ROUNDS).into_iter().map(|key| time(&mut terminal, key)).collect();
        times.sort();
        let at = |percent: usize| times[(times.len() - 1) * percent / 100];
        println!("{name:<15} median {:>8.2?}   99th percentile {:>8.2?}   worst {:>8.2?}", at(50), at(99), at(100));
    }
    let started = Instant::now();
    terminal.press("/method:call\r").shows(" found; Esc");
    println!("a filter on a field took {:.1?} to cover every row", started.elapsed());

    let before = frames(&terminal);
    std::thread::sleep(Duration::from_secs(2));
    println!("{} frames were drawn in 2 idle seconds", frames(&terminal) - before);
    let status = std::fs::read_to_string(format!("/proc/{}/status", terminal.child.process_id().unwrap_or(0)));
    let peak = status
        .ok()
        .and_then(|status| Some(status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.trim().to_owned()));
    println!("peak memory: {}", peak.as_deref().unwrap_or("known on Linux only"));
    Ok(())
}

/// Calls with two progress updates each, of which one in a hundred is at fault. Returns the count.
fn record(path: &Path, wanted: u64) -> std::io::Result<u64> {
    const IN_OPENING: u64 = 5;
    let mut file = BufWriter::new(File::create(path)?);
    write!(file, "{}{}", traffic::preamble("notes.js", "2026-01-02T03:04:05Z"), traffic::opening())?;
    let calls = wanted.div_ceil(4);
    for id in 100..100 + calls {
        let updates = traffic::progress(id, id, 1) + &traffic::progress(id, id, if id % 100 == 0 { 1 } else { 2 });
        let query = format!("note {id}");
        write!(
            file,
            "{}{updates}{}",
            traffic::call(id, id, "search", &query),
            traffic::answer(id + 1, id, &query, false)
        )?;
    }
    file.flush().map(|()| IN_OPENING + calls * 4)
}

fn frames(terminal: &Terminal) -> usize {
    terminal.until("the screen", |display| Some(display.frames))
}

fn time(terminal: &mut Terminal, key: &str) -> Duration {
    let (before, pressed) = (frames(terminal), Instant::now());
    terminal.press(key);
    // A search draws frames of its own, so a typed letter is waited for by name.
    let is_typed = |display: &terminal::Display| {
        display.text().lines().last().is_some_and(|footer| {
            footer.split_whitespace().next().is_some_and(|query| {
                !query.starts_with('/') || key.chars().any(char::is_control) || query.ends_with(key)
            })
        })
    };
    terminal.until("a frame", |display| (display.frames > before && is_typed(display)).then(|| pressed.elapsed()))
}
