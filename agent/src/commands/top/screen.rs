//! `scull top` in a terminal.

use std::time::{Duration, Instant};

use anyhow::Result;
use clap::ValueEnum;
use itertools::Itertools;
use ratatui::{
    DefaultTerminal, Frame,
    crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers},
    layout::{Constraint, Layout},
    style::{Style, Stylize},
    text::Line,
    widgets::{Paragraph, Row, Table, Wrap},
};
use scull_cluster::{JobId, printable};
use scull_progress::State;
use scull_usage::Running;

use super::list::{Args, Order, TITLES, cells, choose, fetch, shortened, totals, why_none};
use crate::{
    commands::user,
    context::Context,
    user_commands::{Command, Request},
};

const REFRESH: Duration = Duration::from_secs(5);
/// On a narrow screen these columns give way, in this order, until so much room is left for the reason.
/// They are the nodes, the memory, the GPUs, the name and the cores.
const GIVE_WAY: [(usize, usize); 5] = [(3, 30), (6, 30), (5, 15), (2, 8), (4, 0)];
/// The last column. The chosen job's reason also stands whole under the table.
const REASON: usize = TITLES.len() - 1;

struct Screen {
    jobs: Vec<Running>,
    args: Args,
    /// The job under the cursor, which keeps it when the order changes.
    chosen: Option<JobId>,
    /// The place of the first job on the screen, and how many fit.
    window: (usize, usize),
    mode: Mode,
    /// Why the latest refresh failed.
    trouble: Option<String>,
}

enum Mode {
    List,
    Filter,
    /// One job's evidence, and how far it is scrolled.
    Evidence(String, u16),
}

pub fn show(jobs: Vec<Running>, args: Args, context: &Context) -> Result<()> {
    let mut screen =
        Screen { jobs, args, chosen: None, window: (0, 1), mode: Mode::List, trouble: None };
    let shown =
        ratatui::try_init().map_err(Into::into).and_then(|terminal| screen.run(terminal, context));
    ratatui::restore();
    shown
}

/// What `scull inspect` and `scull explain` say of it.
fn evidence(job: &JobId, context: &Context) -> String {
    let job = job.whole().to_owned();
    let commands = [Command::Inspect { job: job.clone() }, Command::Explain { job }];
    let answers = commands.map(|command| user::serve(&Request { command, json: false }, context));
    answers.map(|answer| answer.unwrap_or_else(|error| format!("{error:#}"))).join("\n\n")
}

impl Screen {
    fn run(&mut self, mut terminal: DefaultTerminal, context: &Context) -> Result<()> {
        let mut fetched_at = Instant::now();
        loop {
            terminal.draw(|frame| self.draw(frame))?;
            if event::poll(REFRESH.saturating_sub(fetched_at.elapsed()))?
                && let Event::Key(key) = event::read()?
                && !self.press(key, context)
            {
                return Ok(());
            }
            if fetched_at.elapsed() >= REFRESH {
                let fetched = fetch(context).map(|jobs| self.jobs = jobs);
                self.trouble = fetched.err().map(|error| format!("This list is old: {error:#}"));
                fetched_at = Instant::now();
            }
        }
    }

    fn place_in(&self, shown: &[&Running]) -> usize {
        shown.iter().position(|job| Some(&job.id) == self.chosen.as_ref()).unwrap_or(0)
    }

    /// False if the key ends the program.
    fn press(&mut self, KeyEvent { code, modifiers, .. }: KeyEvent, context: &Context) -> bool {
        let page = self.window.1 as isize;
        let step = match code {
            KeyCode::Down | KeyCode::Char('j') => 1,
            KeyCode::Up | KeyCode::Char('k') => -1,
            KeyCode::PageDown | KeyCode::Char(' ') => page,
            KeyCode::PageUp => -page,
            KeyCode::End => isize::MAX,
            KeyCode::Home => isize::MIN,
            _ => 0,
        };
        let shown = choose(&self.jobs, &self.args);
        let place =
            self.place_in(&shown).saturating_add_signed(step).min(shown.len().saturating_sub(1));
        let job = shown.get(place).map(|job| job.id.clone());
        match (&mut self.mode, code) {
            (_, KeyCode::Char('c')) if modifiers == KeyModifiers::CONTROL => return false,
            (Mode::List, KeyCode::Char('q')) => return false,
            (Mode::List, KeyCode::Char('/')) => self.mode = Mode::Filter,
            (Mode::List, KeyCode::Char('s')) => {
                let mut orders = Order::value_variants()
                    .iter()
                    .cycle()
                    .skip_while(|&&order| order != self.args.sort);
                (self.args.sort, self.chosen) =
                    (orders.nth(1).copied().unwrap_or(Order::Waste), None);
            }
            (Mode::List, KeyCode::Enter) => {
                self.mode = job
                    .as_ref()
                    .map_or(Mode::List, |job| Mode::Evidence(evidence(job, context), 0));
                self.chosen = job;
            }
            (Mode::List | Mode::Filter, KeyCode::Esc) => {
                (self.mode, self.args.filter) = (Mode::List, String::new())
            }
            (Mode::List, _) => self.chosen = job,
            (Mode::Filter, KeyCode::Char(letter)) => self.args.filter.push(letter),
            (Mode::Filter, KeyCode::Backspace) => _ = self.args.filter.pop(),
            (Mode::Evidence(text, scrolled), _) if step != 0 => {
                *scrolled = usize::from(*scrolled)
                    .saturating_add_signed(step)
                    .min(text.lines().count()) as u16;
            }
            _ => self.mode = Mode::List,
        }
        true
    }

    fn draw(&mut self, frame: &mut Frame<'_>) {
        let whole = Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]);
        let [body, last_line] = whole.areas(frame.area());
        let filter = printable(&self.args.filter);
        let order = self
            .args
            .sort
            .to_possible_value()
            .map_or(String::new(), |order| order.get_name().into());
        let keys = match &self.mode {
            Mode::List if filter.is_empty() => {
                format!("↑↓ choose  Enter evidence  s sort ({order})  / filter  q quit")
            }
            Mode::List => format!(
                "↑↓ choose  Enter evidence  s sort ({order})  Esc clear \"{filter}\"  q quit"
            ),
            Mode::Filter => format!("Filter: {filter}_  (Enter keeps it, Esc clears it)"),
            Mode::Evidence(..) => "↑↓ scroll  Esc back".into(),
        };
        frame.render_widget(Line::from(keys).reversed(), last_line);
        let wrapped = |text: &str| {
            Paragraph::new(text.lines().map(|line| Line::from(printable(line))).collect_vec())
                .wrap(Wrap { trim: false })
        };
        if let Mode::Evidence(text, scrolled) = &self.mode {
            return frame.render_widget(wrapped(text).scroll((*scrolled, 0)), body);
        }

        let parts =
            Layout::vertical([Constraint::Length(1), Constraint::Fill(1), Constraint::Length(3)]);
        let [heading, list, footing] = parts.areas(body);
        let shown = choose(&self.jobs, &self.args);
        let (place, fit) =
            (self.place_in(&shown), usize::from(list.height.saturating_sub(1)).max(1));
        let first = self.window.0.clamp(place.saturating_sub(fit - 1), place);
        self.window = (first, fit);
        frame.render_widget(Line::from(totals(&shown)).bold(), heading);
        frame.render_widget(
            table(&shown[first..shown.len().min(first + fit)], place - first, list.width),
            list,
        );
        let reason = shown.get(place).map(|job| format!("Job {}: {}", job.id, job.reason));
        let footnote = self.trouble.clone().or(reason).unwrap_or(why_none(&self.jobs).into());
        frame.render_widget(wrapped(&footnote), footing);
    }
}

fn table(jobs: &[&Running], chosen: usize, screen_width: u16) -> Table<'static> {
    let texts =
        jobs.iter().map(|job| cells(job).map(|cell| printable(cell.trim_end()))).collect_vec();
    let titles = TITLES.map(|title| title.trim_start_matches('>').to_owned());
    let width = |column: usize| {
        texts
            .iter()
            .chain([&titles])
            .map(|row| Line::from(&*row[column]).width())
            .max()
            .unwrap_or(0)
    };
    let mut columns = (0..REASON)
        .filter(|&column| texts.is_empty() || texts.iter().any(|row| !row[column].is_empty()))
        .collect_vec();
    let room = |columns: &[usize]| {
        isize::from(screen_width as i16)
            - columns.iter().map(|&column| width(column) as isize + 1).sum::<isize>()
    };
    for (spare, wanted) in GIVE_WAY {
        if room(&columns) < wanted as isize {
            columns.retain(|&column| column != spare);
        }
    }
    let for_reason = room(&columns).max(1) as usize;
    let widths = columns
        .iter()
        .map(|&column| Constraint::Length(width(column) as u16))
        .chain([Constraint::Fill(1)])
        .collect_vec();
    let row = |texts: &[String; 12]| {
        Row::new(columns.iter().chain([&REASON]).map(|&column| {
            let line = Line::from(match column {
                REASON => shortened(&texts[column], for_reason),
                _ => texts[column].clone(),
            });
            if TITLES[column].starts_with('>') { line.right_aligned() } else { line }
        }))
    };
    let rows = texts.iter().zip(jobs).enumerate().map(|(place, (texts, job))| {
        let style = match job.state {
            State::Stuck | State::Blocked => Style::new().red(),
            State::Idle => Style::new().yellow(),
            State::Progressing | State::Unknown => Style::new(),
        };
        row(texts).style(if place == chosen { style.reversed() } else { style })
    });
    Table::new(rows, widths).header(row(&titles).bold().underlined())
}
