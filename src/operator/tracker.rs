//! One forecaster's source, model and forecast, from one pass to the next.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::task::block_in_place;

use super::board::Measured;
use super::budget::Claim;
use super::conditions::{Problem, Reason};
use super::route::Route;
use super::source::{LONGEST_RETRY, Source};
use super::store::{Store, Stored};
use super::{Context, LONGEST_WARM_UP};
use crate::api::status::Forecast;
use crate::api::{self, Findings, Plan, Status};
use crate::forecast::{self, Ledger, Model, Outlook};

/// A forecast from a whole history is kept while the history is read again, until this long before it expires.
const LAST_MOMENT: Duration = Duration::from_secs(90);

#[derive(Default)]
pub struct Tracker {
    /// Of the spec that `source` follows.
    pub generation: Option<i64>,
    pub source: Option<Source>,
    pub model: Option<(Stored, Arc<Model>)>,
    model_claim: Option<Claim>,
    /// A newer model, while there is no memory for it.
    pub no_room: Option<(Stored, Problem)>,
    /// The newest whole model in the store and what is wrong with it, if it can't be read.
    unreadable: Option<(String, String)>,
    /// The forecast with every VM, though it may have expired.
    pub forecast: Option<Arc<Forecast>>,
    /// What else was found when the forecast was made.
    pub report: Status,
    pub measured: BTreeMap<String, Measured>,
    /// The forecast is behind the history, the plan or the model.
    stale: bool,
    /// The forecast was made from a whole history.
    from_whole: bool,
    ledger: Ledger,
}

impl Tracker {
    /// Takes up a spec, keeping the history and the forecast where they still hold. `earlier` is
    /// the status that an operator wrote for this same spec before this one was started.
    pub fn adopt(&mut self, plan: Plan, route: Route, earlier: Option<&Status>, context: &Context) {
        let mut new = Source::new(plan, route, context);
        match self.source.take() {
            Some(old) if old.plan == new.plan && old.route == new.route => {
                self.source = Some(old);
                return;
            }
            Some(old) if old.plan.queries_fingerprint() == new.plan.queries_fingerprint() => new.inherit(old),
            old => {
                self.forget();
                self.report = earlier.filter(|_| old.is_none()).cloned().unwrap_or_default();
                self.forecast = self.report.forecast.take().map(Arc::new);
                self.from_whole = self.report.conditions.iter().any(|it| it.reason == Reason::HistoryRead.name());
                // Those that the last operator had room for come first.
                if let Some(refusal) = self
                    .report
                    .conditions
                    .iter()
                    .find(|it| it.type_ == "SourceReady" && it.reason == Reason::TooMuchHistory.name())
                {
                    new.fail_for(
                        Problem::new(Reason::TooMuchHistory, &refusal.message),
                        LONGEST_WARM_UP.saturating_sub(context.started.elapsed()),
                    );
                }
            }
        }
        (self.source, self.stale) = (Some(new), true);
    }

    /// Drops all but the model.
    pub fn forget(&mut self) {
        let Self { model, model_claim, unreadable, .. } = std::mem::take(self);
        *self = Self { model, model_claim, unreadable, ..Self::default() };
    }

    pub async fn read(&mut self, context: &Context, namespace: &str) {
        let withheld_until = self.withholds_until();
        let deadline = withheld_until.or(self.forecast.as_ref().map(|forecast| forecast.valid_until));
        // Past that time, the newer forecast comes before any more reading.
        if let Some(source) =
            self.source.as_mut().filter(|_| withheld_until.is_none_or(|until| Timestamp::now() < until))
        {
            self.stale |= source.read(context, namespace, deadline).await;
        }
    }

    /// Until when newer samples wait for the older ones. A part of the history lacks the days that show a ramp coming.
    fn withholds_until(&self) -> Option<Timestamp> {
        let (source, held) = (self.source.as_ref()?, self.forecast.as_ref()?);
        let withholds = self.stale && self.from_whole && !source.feed.is_whole() && source.newest() > Some(held.origin);
        withholds.then(|| held.valid_until - LAST_MOMENT)
    }

    /// Loads the newest model that can be read, unless it is loaded already.
    pub async fn load_model(&mut self, store: &Store<'_>, stored: &[Stored]) -> kube::Result<()> {
        self.no_room = None;
        let before = self.model.as_ref().map(|(stored, _)| stored.name.clone());
        self.model.take_if(|(held, _)| !stored.iter().any(|stored| stored.name == held.name && stored.is_whole()));
        self.unreadable.take_if(|(name, _)| !stored.iter().any(|stored| stored.name == *name));
        for stored in stored.iter().filter(|stored| stored.is_whole() && stored.provenance.shard.is_none()) {
            if before.as_ref() == Some(&stored.name) {
                break;
            }
            if self.unreadable.as_ref().is_none_or(|(name, _)| *name != stored.name) {
                let claim = self.model_claim.get_or_insert_with(|| Claim::new(&store.context.budget));
                let held = claim.bytes();
                if let Err(problem) = claim.resize(stored.size(), true) {
                    self.no_room = Some((stored.clone(), problem));
                    break;
                }
                let _turn = store.turn(stored.size()).await;
                let bytes = store.load(stored).await?;
                let model = block_in_place(|| Model::from_bytes(&bytes));
                claim.resize(if model.is_ok() { bytes.len() } else { held }, true).ok();
                match model {
                    Ok(model) => {
                        self.model = Some((stored.clone(), Arc::new(model)));
                        break;
                    }
                    Err(error) => drop(self.unreadable.get_or_insert((stored.name.clone(), error.to_string()))),
                }
            }
        }
        self.model_claim.take_if(|_| self.model.is_none());
        if before.as_ref() != self.model.as_ref().map(|(stored, _)| &stored.name) {
            self.stale = true;
            self.ledger.change_model();
        }
        Ok(())
    }

    /// The model, if it suits the spec.
    pub fn serving(&self) -> Result<&Arc<Model>, Problem> {
        let (Some((stored, model)), Some(Source { plan, feed, .. })) = (&self.model, &self.source) else {
            return Err(match &self.unreadable {
                Some((name, error)) => {
                    Problem::new(Reason::ModelUnreadable, format!("the model {name} is not used: {error}"))
                }
                None => match &self.no_room {
                    Some((_, problem)) => problem.clone(),
                    None => Problem::new(Reason::NoModel, "no Job has delivered a model yet"),
                },
            });
        };
        let other_queries =
            (stored.provenance.queries != plan.queries_fingerprint()).then(|| "it was trained on other queries".into());
        match model.misfit(&feed.reading().history, &plan.settings).or(other_queries) {
            Some(misfit) => {
                Err(Problem::new(Reason::ModelOutdated, format!("the stored model is kept but not used: {misfit}")))
            }
            None => Ok(model),
        }
    }

    pub fn has_drifted(&self) -> bool {
        self.serving().is_ok_and(|model| self.ledger.has_drifted(model))
    }

    /// Forecasts again if anything has changed.
    pub async fn refresh(&mut self, context: &Context) {
        let Some(source) = self.source.as_ref().filter(|_| self.stale) else { return };
        let is_whole = source.feed.is_whole();
        let has_nothing_newer = self.forecast.as_ref().is_some_and(|held| source.newest() <= Some(held.origin));
        if !is_whole && has_nothing_newer || self.withholds_until().is_some_and(|until| Timestamp::now() < until) {
            return;
        }
        self.from_whole = is_whole;
        let _turn = context.forecasting.acquire().await;
        if let (Err(error), Some(source)) = (block_in_place(|| self.forecast_anew()), &mut self.source) {
            source.fail_for(Problem::new(Reason::ForecastFailed, error), LONGEST_RETRY);
        }
    }

    fn forecast_anew(&mut self) -> forecast::Result<()> {
        let model = self.serving().ok().cloned();
        let Some(Source { plan, feed, .. }) = &self.source else { return Ok(()) };
        let (history, horizon) = (&feed.reading().history, plan.settings.horizon);
        let outlook = match &model {
            Some(model) => Outlook::new(history, &**model, horizon)?,
            None => Outlook::new(history, &*Model::stand_in(&plan.settings), horizon)?,
        };
        let mut status = Status::default();
        if let Some(outlook) = &outlook {
            status = api::publish(history, outlook, model.as_deref(), plan);
            self.ledger.record(history, outlook);
            let origin = history.grid.time(outlook.origin);
            for (place, load) in history.loads.iter().enumerate() {
                status
                    .accuracy
                    .extend(self.ledger.accuracy(place).map(|accuracy| (load.name.clone(), accuracy.into())));
                if self.forecast.as_ref().is_none_or(|old| old.origin != origin)
                    || !self.measured.contains_key(&load.name)
                {
                    let expected = self.forecast.as_ref().and_then(|old| expected_at(old, &load.name, origin, plan));
                    self.measured.insert(load.name.clone(), Measured { total: outlook.measured(place), expected });
                }
            }
        }
        let Findings { skipped, warnings } = Findings::of(feed.reading(), &plan.selection.names);
        self.forecast = status.forecast.take().map(Arc::new);
        (self.report, self.stale) = (Status { skipped, warnings, ..status }, false);
        Ok(())
    }
}

/// The p10, the mean and the p90 that a forecast had for a time.
fn expected_at(forecast: &Forecast, load: &str, time: Timestamp, plan: &Plan) -> Option<[f64; 3]> {
    let step = usize::try_from((time.as_second() - forecast.origin.as_second()) / plan.step.seconds() - 1).ok()?;
    let values = forecast.total.get(load)?;
    Some([*values.p10.get(step)?, *values.mean.get(step)?, *values.p90.get(step)?])
}
