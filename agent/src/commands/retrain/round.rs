//! One round of retraining: trials, drift, and the next models.

use anyhow::Result;
use scull_cluster::Timestamp;
use scull_engine::Moment;
use scull_history_model::{Kind, Site, StaticModel, showing};
use scull_hours::promotion::Showing;
use scull_inference::Model;
use scull_store::{ModelRecord, ModelState, Policy, StepUsage, Store};

use crate::{
    commands::{train_dynamic, train_static},
    context::{Context, now},
    dynamic_model, model_registry,
    notify::Notifier,
    static_site,
};

/// Drift is looked for in the jobs of so long.
pub const RECENT_S: i64 = 28 * 86_400;

pub struct Round<'a> {
    pub context: &'a Context,
    pub store: Store,
    pub events: Vec<String>,
}

impl Round<'_> {
    pub fn judge_shadow(&mut self, policy: Policy) -> Result<()> {
        let Some(candidate) = self.store.model_in(policy, ModelState::Shadow)? else {
            return Ok(());
        };
        let (name, since) = (candidate.name.clone(), candidate.knows_until);
        let active = self.store.active_model(policy)?.map(|record| record.name);
        let own = self.showings(policy, Some(&name), since)?;
        let rival = self.showings(policy, active.as_deref(), since)?;
        // Launch speaks for the static policy, but no moment may be over its budget.
        let (Some(first), others) = (own.first(), own.iter().skip(1)) else { return Ok(()) };
        let against = rival.first().map_or(String::new(), |rival| format!(", against {rival}"));
        let note = format!("{first}{against}");
        let has_waited =
            self.store.latest_end()? - since >= self.context.config.retrain.trial.as_secs() as i64;
        let wins = rival.first().map_or(first.keeps_budgets(), |rival| first.beats(rival))
            && others.clone().all(Showing::keeps_budgets);
        self.conclude(candidate, note, has_waited && first.is_telling(), wins)
    }

    /// Promotes or rejects a model in shadow, if its trial is over.
    pub fn conclude(
        &mut self,
        candidate: ModelRecord,
        note: String,
        is_over: bool,
        wins: bool,
    ) -> Result<()> {
        let (name, candidate) =
            (candidate.name.clone(), ModelRecord { note: note.clone(), ..candidate });
        let outcome = if !is_over {
            self.store.put_model_record(&candidate)?;
            "stays in shadow"
        } else if wins {
            model_registry::activate(&self.store, candidate)?;
            "takes over"
        } else {
            self.store
                .put_model_record(&ModelRecord { state: ModelState::Rejected, ..candidate })?;
            "did no better, and is rejected"
        };
        self.events.push(format!("{name} {outcome}: {note}"));
        Ok(())
    }

    pub fn look_for_drift(&mut self, policy: Policy) -> Result<()> {
        let Some(active) = self.store.active_model(policy)? else { return Ok(()) };
        let since = active.knows_until.max(self.store.latest_end()? - RECENT_S);
        let showings = self.showings(policy, Some(&active.name), since)?;
        let Some(showing) = showings.first().filter(|it| it.is_telling()) else { return Ok(()) };
        let drift = showing.drift(active.validated_auc);
        self.note_drift(active, showing.to_string(), drift)
    }

    pub fn note_drift(
        &mut self,
        active: ModelRecord,
        note: String,
        drift: Option<String>,
    ) -> Result<()> {
        if let Some(drift) = &drift {
            let headline = format!("{} has drifted: {drift}", active.name);
            if active.drift.is_none() {
                Notifier::open(&self.context.config)?.alert(&headline, "See `scull models`.");
            }
            self.events.push(headline);
        }
        self.store.put_model_record(&ModelRecord { note, drift, ..active })
    }

    pub fn train(&mut self, policy: Policy, on_schedule: bool) -> Result<()> {
        let config = &self.context.config.retrain;
        let is_due = self.is_due(policy, on_schedule, self.store.latest_end()?)?;
        if !is_due || (policy == Policy::Dynamic && !config.dynamic) {
            return Ok(());
        }
        let trained = if policy == Policy::Static {
            train_static::in_shadow(self.context, self.active_kind())
        } else {
            train_dynamic::in_shadow(self.context)
        };
        self.note_training(policy, trained)
    }

    /// `latest` is the time of the newest data.
    pub fn is_due(&self, policy: Policy, on_schedule: bool, latest: Timestamp) -> Result<bool> {
        let every = self.context.config.retrain.every.filter(|_| on_schedule).unwrap_or_default();
        let newest = self.store.models()?.into_iter().rfind(|record| record.policy == policy);
        Ok(newest.is_none_or(|newest| {
            newest.state != ModelState::Shadow
                && now() - newest.trained_at >= every.as_secs() as i64
                && latest > newest.knows_until
        }))
    }

    pub fn note_training(&mut self, policy: Policy, trained: Result<String>) -> Result<()> {
        if let Ok(name) = &trained {
            self.store.mark_retrained(name)?;
        }
        self.events.push(match trained {
            Ok(name) => format!("{name} is trained, and runs in shadow"),
            Err(error) => format!("no {} model was trained: {error:#}", policy.name()),
        });
        Ok(())
    }

    fn active_kind(&self) -> Kind {
        let active = self.store.load_active::<StaticModel>(Policy::Static).ok().flatten();
        let boosts = active.is_some_and(|(_, model)| {
            model.moments.values().any(|model| model.kind() == Kind::Boosting)
        });
        if boosts { Kind::Boosting } else { Kind::Tree }
    }

    /// How a model does on the jobs since a time: at launch first, then at its other moments. With
    /// no name, the dynamic model is the shipped one, and there is no static one.
    fn showings(
        &self,
        policy: Policy,
        name: Option<&str>,
        since: Timestamp,
    ) -> Result<Vec<Showing>> {
        let (context, config) = (self.context, &self.context.config);
        if policy == Policy::Dynamic {
            let model = name.map_or_else(Model::shipped, |name| {
                Model::load(&model_registry::archive_path(&context.state_dir, name))
            })?;
            let jobs = dynamic_model::watched_jobs(context, &self.store)?;
            let later: Vec<_> = jobs.iter().filter(|job| job.start() > since).collect();
            let replay = dynamic_model::replay(&[&model], &later)?;
            return Ok(vec![dynamic_model::showing(&replay, model.card().thresholds, config)]);
        }
        let model = name.map(|name| self.store.load_model::<StaticModel>(name)).transpose()?;
        let Some(model) = model.flatten() else { return Ok(Vec::new()) };
        let jobs = self.store.training_history(StepUsage::LeftOut)?;
        let site =
            Site { inventory: &static_site::inventory(config, &self.store, &jobs)?, jobs: &jobs };
        let settings = static_site::settings(config, Kind::Tree, &[]);
        let at =
            |moment| Some(showing(site, moment, &settings, model.moments.get(&moment)?, since));
        Ok([Moment::Launch, Moment::Submit, Moment::Step].into_iter().filter_map(at).collect())
    }
}
