//! What became of each function. The plugin and the callback append events, which are read
//! once clang has ended, since an allocation may still fail or be thrown away after the callback
//! has returned.

use oa_host::plain;
use serde::{Deserialize, Serialize};

use crate::Obstacle;

/// All but the first are about the function that was last begun.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Begin(String),
    /// The job's own account.
    Outcome(serde_json::Value),
    Obstacle(Obstacle),
    InternalError(String),
    Seconds(f64),
}

/// Of obstacles and of errors it has the first, which caused the others.
#[derive(Default)]
pub struct FunctionLog {
    pub function: String,
    pub outcome: Option<serde_json::Value>,
    pub obstacle: Option<Obstacle>,
    pub internal_error: Option<String>,
    pub seconds: f64,
}

/// What a killed clang left unfinished is dropped.
pub fn read(text: &str) -> Vec<FunctionLog> {
    let mut records = Vec::<FunctionLog>::new();
    for event in text
        .lines()
        .filter_map(|line| serde_json::from_str(line).ok())
    {
        match (event, records.last_mut()) {
            (Event::Begin(function), _) => records.push(FunctionLog {
                function,
                ..FunctionLog::default()
            }),
            (Event::Outcome(outcome), Some(last)) => last.outcome = Some(outcome),
            (Event::Obstacle(obstacle), Some(last)) => _ = last.obstacle.get_or_insert(obstacle),
            (Event::InternalError(error), Some(last)) => {
                _ = last.internal_error.get_or_insert(error)
            }
            (Event::Seconds(seconds), Some(last)) => last.seconds += seconds,
            (_, None) => {}
        }
    }
    records.retain(|own| {
        own.outcome.is_some() || own.obstacle.is_some() || own.internal_error.is_some()
    });
    records
}

pub fn internal_error_warning(function: &str, fate: &str, error: &str) -> String {
    plain(&format!(
        "optimal-alloc: warning: `{function}` {fate}, because of an internal error: {error}; \
         please report this"
    ))
}
