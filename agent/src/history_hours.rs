//! A history from files or the store, ready to say where its hours went.

use anyhow::Result;
use scull_cluster::Level;
use scull_hours::waste::{Analysis, JobTable};
use scull_report::waste::{By, History, Waste};
use scull_slurm::import::export_command;
use scull_store::Store;

use crate::{config::Config, filter::Filter};

pub struct HistoryHours<'a> {
    analysis: Analysis,
    config: &'a Config,
    pub simulated: bool,
    export: String,
    in_force: Vec<&'static str>,
}

impl<'a> HistoryHours<'a> {
    pub fn of_table(table: JobTable, config: &'a Config) -> Result<HistoryHours<'a>> {
        let analysis = Analysis::of(table, &config.hold, config.hours)?;
        let tables = [
            ("[progress]", config.progress.stop),
            ("[hold]", config.hold.enabled),
            ("[gpu]", config.gpu.idle.stop.is_some()),
            ("[plugin]", config.plugin.is_some()),
            ("[levels]", config.levels.default >= Level::Balanced),
            ("[access]", config.listen().is_some()),
            ("[mail]", config.mail.is_some()),
        ];
        let in_force = tables.into_iter().filter(|it| it.1).map(|it| it.0).collect();
        Ok(HistoryHours { analysis, config, simulated: false, export: export_command(), in_force })
    }

    /// Of all its jobs, or one user's.
    pub fn of_store(
        store: &Store,
        user: Option<&str>,
        config: &'a Config,
    ) -> Result<HistoryHours<'a>> {
        Ok(HistoryHours {
            simulated: store.is_simulated()?,
            ..Self::of_table(store.job_table(user)?, config)?
        })
    }

    pub fn history(&self) -> History<'_> {
        let (rates, unit) = (&self.config.rates, self.config.hours.unit);
        History {
            analysis: &self.analysis,
            rates,
            unit,
            simulated: self.simulated,
            export: &self.export,
            in_force: &self.in_force,
        }
    }

    pub fn waste(&self, filter: &Filter, by: Option<By>) -> Waste {
        self.history().waste(|at, owner| filter.admits(at, owner), by)
    }
}
