//! The status that a pass ends with.

use jiff::Timestamp;

use super::conditions::{Conditions, Kind, Problem, Reason};
use super::source::Source;
use super::tracker::Tracker;
use crate::api::status::{Attempt, AttemptState, Finding, Forecast, ModelStatus, Trigger};
use crate::api::{self, Status};

/// Every write stores and broadcasts the whole object. With the findings and the conditions, the
/// status stays under 256 KiB.
const FORECAST_BYTES: usize = 200 << 10;
const FINDINGS_BYTES: usize = 16 << 10;

pub struct TrainingState {
    pub last: Option<Attempt>,
    pub due: Option<Timestamp>,
    pub obstacle: Option<Problem>,
}

/// For a spec that can't be acted on. The record of training stays, as the model does.
pub fn stalled(previous: &Status, problem: Problem, conditions: &mut Conditions) -> Status {
    conditions.set(Kind::Ready, false, problem.clone());
    conditions.set(Kind::Stalled, true, problem);
    Status { model: previous.model.clone(), training: previous.training.clone(), ..Status::default() }
}

pub fn serving(
    tracker: &Tracker,
    source: &Source,
    forecast: Option<&Forecast>,
    source_problem: Option<Problem>,
    training: TrainingState,
    conditions: &mut Conditions,
) -> Status {
    let reading = Problem::new(Reason::ReadingHistory, "the history is being read, the newest first");
    match forecast {
        Some(_) => conditions.set(
            Kind::Ready,
            true,
            Problem::new(Reason::ForecastAvailable, "a valid forecast is being served"),
        ),
        None => conditions.set(Kind::Ready, false, source_problem.clone().unwrap_or(reading.clone())),
    }
    let read = Problem::new(Reason::HistoryRead, format!("the history comes from {}", source.url()));
    let progress = if source.feed.is_whole() { read } else { reading };
    conditions.set(Kind::SourceReady, source_problem.is_none(), source_problem.unwrap_or(progress));

    let model = tracker
        .model
        .as_ref()
        .map(|(stored, model)| ModelStatus { trained_at: Some(stored.stored_at), ..api::model_status(model) });
    match tracker.serving() {
        Ok(_) => conditions.set(
            Kind::Trained,
            true,
            Problem::new(Reason::ModelInUse, "the forecast comes from a Job's model"),
        ),
        Err(problem) => conditions.set(Kind::Trained, false, problem),
    }
    conditions.set(
        Kind::Training,
        training.last.as_ref().is_some_and(|last| last.state.is_active()),
        training.explain(conditions.now),
    );

    let report = &tracker.report;
    let [skipped, warnings] = [&report.skipped, &report.warnings].map(|all| leading::<Finding>(all, FINDINGS_BYTES));
    let omitted = report.skipped.len() - skipped.len() + report.warnings.len() - warnings.len();
    Status {
        overview: report.overview.clone().filter(|_| forecast.is_some()),
        forecast: forecast.map(shortened),
        model,
        accuracy: report.accuracy.clone(),
        saturated: if forecast.is_some() { report.saturated.clone() } else { Default::default() },
        training: training.last,
        history: report.history.clone(),
        omitted_findings: (omitted > 0).then_some(omitted as i64),
        skipped,
        warnings,
        ..Status::default()
    }
}

impl TrainingState {
    fn explain(&self, now: Timestamp) -> Problem {
        let overdue = self.due.is_some_and(|due| due <= now);
        match (&self.last, &self.obstacle) {
            (_, Some(obstacle)) if overdue => obstacle.clone(),
            (None, _) => Problem::new(Reason::NotDue, "no Job has been needed since the stored model was trained"),
            (Some(last), _) => {
                let doing = match last.state {
                    AttemptState::JobRunning if last.trigger == Trigger::CpuFallback => {
                        "is running on the CPU, since the one before did not succeed on a GPU"
                    }
                    AttemptState::JobRunning => "is running",
                    AttemptState::GpuUnavailable => "got no GPU in time",
                    AttemptState::JobPending => "can't start",
                    AttemptState::JobSucceeded => "delivered its model",
                    AttemptState::JobCancelled => "was stopped",
                    AttemptState::DeadlineExceeded => "did not finish within training.timeout",
                    AttemptState::JobFailed | AttemptState::OutOfMemory => "failed",
                };
                let cause = last.message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
                let next =
                    self.due.filter(|_| !overdue).map(|due| format!("; the next is due at {due}")).unwrap_or_default();
                Problem::new(Reason::Job(last.state), format!("Job {} {doing}{cause}{next}", last.job))
            }
        }
    }
}

fn json_size(value: &impl serde::Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

/// As many of the first items as fit in `bytes` of JSON.
fn leading<T: Clone + serde::Serialize>(items: &[T], mut bytes: usize) -> Vec<T> {
    let mut fitting = Vec::new();
    for item in items {
        let Some(left) = bytes.checked_sub(json_size(item) + 1) else { break };
        bytes = left;
        fitting.push(item.clone());
    }
    fitting
}

fn shortened(forecast: &Forecast) -> Forecast {
    let total = forecast.without_vms();
    let vms = leading(&forecast.vms, FORECAST_BYTES.saturating_sub(json_size(&total)));
    let omitted = forecast.omitted_vms.unwrap_or(0) + (forecast.vms.len() - vms.len()) as i64;
    Forecast { vms, omitted_vms: Some(omitted), ..total }
}
