//! What the environment asks of a heap at its end, for programs that make no call for it.

use std::time::Duration;

use super::reporter::Reporter;
use crate::{say::say, settings::Settings, tool::Tool};

/// How long the exit waits for running kernels, if the environment asked for a report.
const PATIENCE: Duration = Duration::from_millis(250);

pub(crate) const STILL_RUNNING: &str = "no report at exit, because a kernel is still running";

impl Reporter<'_> {
    /// Whether the environment asks for a report, or a tool for the heap to be freed.
    pub fn is_watched(&self) -> bool {
        self.prints_check()
            || Settings::get().map.is_some()
            || Tool::current() == Some(Tool::Sanitizer)
    }

    fn prints_check(&self) -> bool {
        Settings::get().checked && self.heap.is_checked()
    }

    /// Gives the GPU a moment to finish. A fault finishes it too.
    pub fn comes_to_rest(&self) -> bool {
        self.heap.device().context().is_none_or(|context| !context.is_busy_after(PATIENCE))
    }

    /// Whether a heap that is dropped during exit should, and safely can, end as at any other time.
    pub fn can_end_during_exit(&self) -> bool {
        let at_rest = self.is_watched().then(|| self.comes_to_rest());
        if at_rest == Some(false) {
            say(format_args!("{}: {STILL_RUNNING}", self.heap.device()));
        }
        at_rest == Some(true)
    }

    /// For every end of a heap, since it waits for nothing.
    pub fn report_unexplained_nulls(&self) {
        if let Some(report) = self.unexplained_exhaustion() {
            say(format_args!("{}: {report}", self.heap.device()));
        }
    }

    pub fn report_at_end(&self) {
        self.report_unexplained_nulls();
        self.parting_words()
            .iter()
            .for_each(|text| say(format_args!("{}: {text}", self.heap.device())));
    }

    /// Gives the check for `WARPSLAB_CHECKED`, and writes the map for `WARPSLAB_MAP`.
    pub fn parting_words(&self) -> Vec<String> {
        let mut words = Vec::new();
        if self.prints_check() {
            words.push(match self.check() {
                Ok(report) => report.to_string(),
                Err(error) => format!("the heap could not be checked: {error}"),
            });
        }
        if let Some(path) = Settings::get().map {
            let svg = self.map_svg(&format!("The heap on {}, at its end", self.heap.device()));
            let written = (svg.map_err(|error| error.to_string()))
                .and_then(|svg| std::fs::write(path, svg).map_err(|error| error.to_string()));
            if let Err(error) = written {
                words.push(format!("no map in {}: {error}", path.display()));
            }
        }
        words
    }
}
