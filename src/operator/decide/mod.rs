//! What to do about training, as a pure function of the facts and the time.

use std::time::Duration;

use jiff::Timestamp;

use super::backoff::doubled;
use super::names::Owner;
use crate::api::status::{Attempt, AttemptState, Trigger};

const FIRST_RETRY: Duration = Duration::from_secs(60);
/// Kubernetes ends a late Job itself, unless a queue has kept it suspended.
const DEADLINE_GRACE: Duration = Duration::from_secs(30);
const LONGEST_RETRY: Duration = Duration::from_secs(3_600);

/// The least age at which a model that has drifted is replaced.
const FIRST_DRIFT_WAIT: Duration = Duration::from_secs(3_600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    Cpu,
    Gpu,
    /// A GPU, unless the Job fails or has not started after this long.
    GpuOrCpu(Duration),
}

/// A Job as it is now.
#[derive(Clone, Debug)]
pub struct SeenJob {
    /// As it was when the Job was created.
    pub attempt: Attempt,
    pub state: AttemptState,
    pub message: Option<String>,
    /// One of its containers has run.
    pub started: bool,
    /// It is being deleted, and its pod may still run.
    pub leaving: bool,
    /// It is about to fail, and its pod, which knew why, is being removed.
    pub failing: bool,
    /// The spec has since asked for other resources, nodes or labels.
    pub misplaced: bool,
}

impl SeenJob {
    pub fn is_running(&self) -> bool {
        self.state.is_active() && !self.leaving
    }
}

/// The stored model that can be read.
#[derive(Clone, Copy, Debug)]
pub struct SeenModel<'a> {
    pub job: &'a str,
    pub fingerprint: &'a str,
    pub stored_at: Timestamp,
    /// Some of its Job's shards delivered nothing.
    pub partial: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Facts<'a> {
    pub owner: &'a Owner,
    /// Of the settings that shape the model, as the spec has them now.
    pub fingerprint: &'a str,
    pub run_now: Option<&'a str>,
    pub interval: Duration,
    pub timeout: Duration,
    pub placement: Placement,
    pub shards: i32,
    /// The newest sample's time, if there is a history to train on and nothing forbids it.
    pub may_start: Option<Timestamp>,
    pub drifted: bool,
    /// From the status.
    pub recorded: Option<&'a Attempt>,
    pub jobs: &'a [SeenJob],
    pub model: Option<SeenModel<'a>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Decision {
    /// The last attempt, brought up to date.
    pub last: Option<Attempt>,
    pub start: Option<Attempt>,
    pub delete: Vec<String>,
    /// When the next attempt is due; `None` while one is running.
    pub due: Option<Timestamp>,
}

pub fn decide(facts: Facts, now: Timestamp) -> Decision {
    // A Job that the status has not heard of was created just before a crash.
    let attempts = facts.jobs.iter().map(|job| &job.attempt).chain(facts.recorded);
    let last = attempts.max_by_key(|attempt| attempt.number).map(|attempt| follow(attempt.clone(), facts, now));
    // The last Job stays for its logs, unless it is still running when its attempt is over.
    let stays = |job: &SeenJob| {
        last.as_ref().is_some_and(|last| last.job == job.attempt.job && last.state.is_active() == job.state.is_active())
    };
    let delete =
        facts.jobs.iter().filter(|job| !job.leaving && !stays(job)).map(|job| job.attempt.job.clone()).collect();
    if last.as_ref().is_some_and(|last| last.state.is_active()) {
        return Decision { last, delete, ..Decision::default() };
    }

    let (trigger, due) = next(last.as_ref(), facts, now);
    let free = !facts.jobs.iter().any(|job| job.state.is_active());
    let start = facts.may_start.filter(|_| due <= now && free).map(|through| {
        let number = last.as_ref().map_or(1, |last| last.number + 1);
        let same_settings = last.as_ref().filter(|last| last.fingerprint == facts.fingerprint);
        Attempt {
            number,
            job: facts.owner.job_name(number),
            trigger,
            gpu: facts.placement != Placement::Cpu && trigger != Trigger::CpuFallback,
            shards: facts.shards,
            through,
            drifts: match trigger {
                Trigger::Drift | Trigger::Retry | Trigger::CpuFallback => {
                    same_settings.map_or(0, |last| last.drifts) + i32::from(trigger == Trigger::Drift)
                }
                _ => 0,
            },
            fingerprint: facts.fingerprint.to_owned(),
            run_now: facts.run_now.map(str::to_owned),
            started_at: now,
            finished_at: None,
            state: AttemptState::JobRunning,
            message: None,
            failures: same_settings.map_or(0, |last| last.failures),
        }
    });
    Decision { last, start, delete, due: Some(due) }
}

/// Brings an attempt up to date with its Job.
fn follow(attempt: Attempt, facts: Facts, now: Timestamp) -> Attempt {
    if !attempt.state.is_active() {
        return attempt;
    }
    let delivered = facts.model.is_some_and(|model| model.job == attempt.job && !model.partial);
    let overdue = now > attempt.started_at + facts.timeout + DEADLINE_GRACE && !delivered;
    let goes_on = |job: &SeenJob| job.is_running() && attempt.fingerprint == facts.fingerprint;
    let gives_up_the_gpu = match facts.placement {
        Placement::Gpu => false,
        Placement::Cpu => attempt.gpu,
        Placement::GpuOrCpu(wait) => attempt.gpu && now >= attempt.started_at + wait.min(facts.timeout / 2),
    };
    let (state, message) = match facts.jobs.iter().find(|job| job.attempt.job == attempt.job) {
        Some(job) if goes_on(job) && !job.started && gives_up_the_gpu => {
            (AttemptState::GpuUnavailable, job.message.clone())
        }
        Some(job) if goes_on(job) && !job.started && job.misplaced => {
            (AttemptState::JobCancelled, Some("its resources or its placement changed".into()))
        }
        Some(job) if goes_on(job) && overdue => (AttemptState::DeadlineExceeded, attempt.message.clone()),
        Some(job) if goes_on(job) && job.failing => (attempt.state, attempt.message.clone()),
        Some(job) if goes_on(job) => (job.state, job.message.clone()),
        _ if delivered => (AttemptState::JobSucceeded, None),
        _ if attempt.fingerprint != facts.fingerprint => {
            (AttemptState::JobCancelled, Some("the settings changed".into()))
        }
        // By now the pod is gone, and only the record says what held it up.
        Some(job) if job.state == AttemptState::DeadlineExceeded => {
            (job.state, attempt.message.clone().or(job.message.clone()))
        }
        Some(job) if job.state.is_failure() => (job.state, job.message.clone()),
        Some(job) if job.state == AttemptState::JobSucceeded => {
            (AttemptState::JobFailed, Some("its model is not in the store".into()))
        }
        _ => (AttemptState::JobFailed, Some("the Job was deleted before it finished".into())),
    };
    let failures = if state == AttemptState::JobSucceeded {
        0
    } else {
        attempt.failures + i32::from(state.is_failure() && !falls_back(&attempt, facts))
    };
    Attempt { state, message, failures, finished_at: (!state.is_active()).then_some(now), ..attempt }
}

fn falls_back(failed: &Attempt, facts: Facts) -> bool {
    failed.gpu && facts.placement != Placement::Gpu
}

/// The first of these that applies says why to train next, and when.
fn next(last: Option<&Attempt>, facts: Facts, now: Timestamp) -> (Trigger, Timestamp) {
    let ended =
        last.filter(|last| last.fingerprint == facts.fingerprint).and_then(|last| Some((last, last.finished_at?)));
    let is_misplaced = |last: &Attempt| facts.jobs.iter().any(|job| job.attempt.job == last.job && job.misplaced);
    match (ended, facts.model) {
        _ if facts.run_now.is_some() && last.is_some_and(|last| last.run_now.as_deref() != facts.run_now) => {
            (Trigger::Requested, now)
        }
        (Some((last, at)), _) if last.state.is_failure() && falls_back(last, facts) => (Trigger::CpuFallback, at),
        (Some((last, at)), _) if last.state == AttemptState::JobCancelled => (Trigger::Retry, at),
        // The change may have mended what it failed on.
        (Some((last, at)), _) if last.state.is_failure() && is_misplaced(last) => (Trigger::Retry, at),
        (Some((last, at)), _) if last.state.is_failure() => {
            (Trigger::Retry, at + doubled(FIRST_RETRY, last.failures.max(1).unsigned_abs() - 1, LONGEST_RETRY))
        }
        (_, Some(model)) if model.fingerprint == facts.fingerprint => {
            let drifts = last.map_or(0, |last| last.drifts.unsigned_abs());
            match doubled(FIRST_DRIFT_WAIT, drifts, facts.interval) {
                wait if facts.drifted && wait < facts.interval => (Trigger::Drift, model.stored_at + wait),
                _ => (Trigger::Interval, model.stored_at + facts.interval),
            }
        }
        // Whatever removed the model might do it again.
        (Some((last, at)), _) if last.state == AttemptState::JobSucceeded => (Trigger::NoModel, at + FIRST_RETRY),
        (_, Some(_)) => (Trigger::SettingsChanged, now),
        (_, None) => (Trigger::NoModel, now),
    }
}

#[cfg(test)]
mod tests;
