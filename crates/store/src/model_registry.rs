//! Which models have been trained, and which are in force. Earlier ones are kept, since decisions
//! name them. Dynamic models are files in the state folder, and the others are JSON in the store.

use anyhow::{Context, Result};
use scull_cluster::Timestamp;
use scull_history_model::StaticModel;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;

use crate::{Store, sql::json_column};

/// Each policy has one model in force at most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Policy {
    Static,
    Dynamic,
    Logs,
}

/// Where a model stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ModelState {
    /// It decides.
    Active,
    /// It is scored beside the active one, and decides nothing.
    Shadow,
    /// It decided before the active one did, and a rollback returns to it.
    Retired,
    /// It did no better in shadow.
    Rejected,
    /// The admin took it out of force.
    RolledBack,
}

/// One trained model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ModelRecord {
    /// What decisions call it.
    pub name: String,
    /// Which policy it serves.
    pub policy: Policy,
    /// When it was trained.
    pub trained_at: Timestamp,
    /// The last ending that it learned from. It is judged on later jobs.
    pub knows_until: Timestamp,
    /// Where it stands.
    #[serde(rename = "standing")]
    pub state: ModelState,
    /// Its AUC when it was validated, against which drift is measured.
    pub validated_auc: Option<f64>,
    /// How it last did, in words.
    pub note: String,
    /// What has gone wrong with it, if anything.
    pub drift: Option<String>,
}

impl Policy {
    /// Its name in commands and output.
    pub fn name(self) -> &'static str {
        ["static", "dynamic", "logs"][self as usize]
    }
}

impl ModelState {
    /// Its name in a table.
    pub fn name(self) -> &'static str {
        ["active", "in shadow", "retired", "rejected", "rolled back"][self as usize]
    }
}

impl Store {
    /// Every model, oldest first.
    pub fn models(&self) -> Result<Vec<ModelRecord>> {
        self.rows("SELECT record FROM lineage ORDER BY id", [], |row| json_column(row, 0))
    }

    /// A policy's newest model of this state.
    pub fn model_in(&self, policy: Policy, state: ModelState) -> Result<Option<ModelRecord>> {
        Ok(self
            .models()?
            .into_iter()
            .rfind(|record| (record.policy, record.state) == (policy, state)))
    }

    /// A policy's model in force.
    pub fn active_model(&self, policy: Policy) -> Result<Option<ModelRecord>> {
        self.model_in(policy, ModelState::Active)
    }

    /// The models in force that have drifted, by name, with how.
    pub fn drifting(&self) -> Result<Vec<(String, String)>> {
        let active = self.models()?.into_iter().filter(|it| it.state == ModelState::Active);
        Ok(active.filter_map(|it| Some((it.name, it.drift?))).collect())
    }

    /// Adds or updates a record. An active model retires the one before it.
    pub fn put_model_record(&self, record: &ModelRecord) -> Result<()> {
        let displaced = self.active_model(record.policy)?;
        let displaced =
            displaced.filter(|old| record.state == ModelState::Active && old.name != record.name);
        let retired = displaced.map(|old| ModelRecord { state: ModelState::Retired, ..old });
        // The new one first, so that a crash between the two leaves a model in force.
        for record in [record].into_iter().chain(&retired) {
            let statement = "INSERT INTO lineage (record) VALUES (?1) ON CONFLICT (name) DO UPDATE SET record = ?1";
            self.write(statement, [serde_json::to_string(record)?])?;
        }
        Ok(())
    }

    /// Notes that `scull retrain` made this model. Only such a model is ever forgotten.
    pub fn mark_retrained(&self, name: &str) -> Result<()> {
        self.write("UPDATE lineage SET is_retrained = 1 WHERE name = ?", [name])
    }

    /// Stores a static model under the next number, from 1, and gives its name.
    pub fn put_static_model(&self, model: &StaticModel) -> Result<String> {
        let insert = "INSERT INTO static_models (model) VALUES (?) RETURNING 'static-' || id";
        self.value(insert, [serde_json::to_string(model)?])
    }

    /// The same for a log model. Its card is stored apart, since the agent reads that often.
    pub fn put_log_model(&self, model: &scull_logs::Model) -> Result<String> {
        let next = "SELECT coalesce(max(substr(name, 6) + 0), 0) + 1 FROM lineage WHERE name GLOB 'logs-[1-9]*'";
        let number: u32 = self.value(next, [])?;
        let card =
            json!({ "number": number, "simulated": model.simulated, "settings": model.settings });
        self.set_json_fact(&format!("log_model_card logs-{number}"), &card)?;
        self.set_json_fact(&format!("log_model logs-{number}"), model)?;
        Ok(format!("logs-{number}"))
    }

    /// The card of the log model in force.
    pub fn log_model_card<C: DeserializeOwned>(&self) -> Result<Option<C>> {
        let Some(active) = self.active_model(Policy::Logs)? else { return Ok(None) };
        self.json_fact(&format!("log_model_card {}", active.name))
    }

    /// The static or log model of this name.
    pub fn load_model<M: DeserializeOwned>(&self, name: &str) -> Result<Option<M>> {
        let query = "SELECT model FROM static_models WHERE 'static-' || id = ?1
                     UNION ALL SELECT value FROM facts WHERE name = 'log_model ' || ?1";
        self.first_row(query, [name], |row| json_column(row, 0))
            .with_context(|| format!("can't read the stored model {name}; train a new one"))
    }

    /// The static or log model in force, with its name.
    pub fn load_active<M: DeserializeOwned>(&self, policy: Policy) -> Result<Option<(String, M)>> {
        let Some(record) = self.active_model(policy)? else { return Ok(None) };
        Ok(self.load_model(&record.name)?.map(|model| (record.name, model)))
    }
}
