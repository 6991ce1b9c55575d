//! The conditions, and every reason that they can give. Both are part of the API.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::runtime::events::{Event, EventType};

use crate::api::status::AttemptState;
use crate::source::prometheus;

/// An event's note may have 1,024 bytes.
const LONGEST_MESSAGE: usize = 1_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Ready,
    SourceReady,
    Trained,
    Training,
    Stalled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    ForecastAvailable,
    Suspended,

    InvalidSpec,
    NoPrometheus,
    UrlNotAllowed,

    HistoryRead,
    ReadingHistory,
    PrometheusUnreachable,
    PrometheusUnavailable,
    PrometheusRefused,
    TlsFailed,
    InvalidCredentials,
    InvalidQuery,
    QueryTooHeavy,
    MalformedReply,
    PartialReply,
    NoVmLabel,
    TooMuchHistory,
    NoSeriesMatched,
    NoRecentSamples,
    ForecastFailed,

    ModelInUse,
    NoModel,
    ModelOutdated,
    ModelUnreadable,

    NotDue,
    WaitingForHistory,
    TooLittleHistory,
    TooManyVms,
    NoCudaImage,
    JobRefused,
    Job(AttemptState),
}

impl Reason {
    pub fn name(self) -> String {
        if let Self::Job(state) = self { format!("{state:?}") } else { format!("{self:?}") }
    }

    /// Whether a condition that is False for this reason needs someone's attention.
    fn is_fault(self) -> bool {
        match self {
            Self::Job(state) => state.is_failure() || state == AttemptState::JobPending,
            Self::ForecastAvailable | Self::HistoryRead | Self::ReadingHistory | Self::ModelInUse | Self::Suspended => {
                false
            }
            Self::NotDue | Self::NoModel | Self::ModelOutdated | Self::WaitingForHistory | Self::TooLittleHistory => {
                false
            }
            _ => true,
        }
    }
}

/// A condition's reason, with a sentence that says what to do if anything is wrong.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub reason: Reason,
    pub message: String,
}

impl Problem {
    pub fn new(reason: Reason, message: impl ToString) -> Self {
        Self { reason, message: message.to_string() }
    }
}

impl From<prometheus::Error> for Problem {
    fn from(error: prometheus::Error) -> Self {
        use prometheus::Error::*;
        let reason = match error {
            Unreachable { .. } => Reason::PrometheusUnreachable,
            Unavailable { .. } | TimedOut { .. } => Reason::PrometheusUnavailable,
            Tls { .. } => Reason::TlsFailed,
            InvalidCredentials(_) => Reason::InvalidCredentials,
            Refused { .. } => Reason::PrometheusRefused,
            InvalidQuery { .. } | Collision { .. } => Reason::InvalidQuery,
            TooHeavy { .. } => Reason::QueryTooHeavy,
            Malformed { .. } => Reason::MalformedReply,
            Partial { .. } => Reason::PartialReply,
            NoVmLabel { .. } => Reason::NoVmLabel,
            TooMuchHistory(_) | TooManySeries { .. } => Reason::TooMuchHistory,
        };
        Self::new(reason, error)
    }
}

/// One pass's conditions, with an event for each that changed.
pub struct Conditions<'a> {
    previous: &'a [Condition],
    generation: Option<i64>,
    pub now: Timestamp,
    pub list: Vec<Condition>,
    pub events: Vec<Event>,
}

impl<'a> Conditions<'a> {
    pub fn new(previous: &'a [Condition], generation: Option<i64>, now: Timestamp) -> Self {
        Self { previous, generation, now, list: Vec::new(), events: Vec::new() }
    }

    pub fn set(&mut self, kind: Kind, holds: bool, Problem { reason, mut message }: Problem) {
        let (type_, status) = (format!("{kind:?}"), if holds { "True" } else { "False" });
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        let unchanged = self.previous.iter().find(|old| old.type_ == type_ && old.status == status);
        let told = self.events.iter().any(|event| event.reason == reason.name());
        if unchanged.is_none_or(|old| old.reason != reason.name()) && !told {
            self.events.push(Event {
                type_: if reason.is_fault() { EventType::Warning } else { EventType::Normal },
                reason: reason.name(),
                note: Some(message.clone()),
                action: "Reconcile".into(),
                secondary: None,
            });
        }
        self.list.push(Condition {
            last_transition_time: unchanged.map_or(Time(self.now), |old| old.last_transition_time.clone()),
            observed_generation: self.generation,
            reason: reason.name(),
            status: status.into(),
            message,
            type_,
        });
    }
}
