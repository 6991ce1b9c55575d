//! The values of `--method`.

use clap::ValueEnum;

use crate::api::spec;
use crate::forecast::{self, Baseline, Fleet, Forecaster, Model, Settings};
use crate::history::History;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Method {
    /// One pretrained network, tuned on all the VMs
    Fleet,
    /// A network for each VM, as in the paper
    PerVm,
    /// The pretrained network, with no training
    Pretrained,
    /// Repeat the last value
    LastValue,
    /// Repeat last week, or else yesterday
    Seasonal,
}

impl From<spec::Method> for Method {
    fn from(method: spec::Method) -> Self {
        match method {
            spec::Method::Fleet => Self::Fleet,
            spec::Method::PerVm => Self::PerVm,
        }
    }
}

/// Something that forecasts.
pub enum Ready {
    Trained(Box<Model>),
    Untrained(Box<dyn Forecaster>),
}

impl Ready {
    pub fn forecaster(&self) -> &dyn Forecaster {
        match self {
            Self::Trained(model) => &**model,
            Self::Untrained(forecaster) => &**forecaster,
        }
    }

    pub fn model(&self) -> Option<&Model> {
        if let Self::Trained(model) = self { Some(model) } else { None }
    }
}

impl Method {
    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    /// Trains, if this method does.
    pub fn prepare(self, history: &History, settings: &Settings) -> forecast::Result<Ready> {
        let method = match self {
            Self::Fleet => forecast::Method::Fleet,
            Self::PerVm => forecast::Method::PerVm,
            Self::Pretrained => return Ok(Ready::Untrained(Box::new(Fleet::pretrained(settings.window)))),
            Self::LastValue => return Ok(Ready::Untrained(Box::new(Baseline::LastValue))),
            Self::Seasonal => return Ok(Ready::Untrained(Box::new(Baseline::Seasonal))),
        };
        let progress = super::progress::Bar::new("Training");
        Ok(Ready::Trained(Box::new(Model::train(history, &Settings { method, ..settings.clone() }, None, &progress)?)))
    }

    /// With too little history to train on, falls back as the operator does, and says so.
    pub fn prepare_or_stand_in(self, history: &History, settings: &Settings) -> forecast::Result<Ready> {
        match self.prepare(history, settings) {
            Err(error @ forecast::Error::TooLittleHistory { .. }) => {
                let stand_in = if self == Self::Fleet { Self::Pretrained } else { Self::LastValue };
                super::tell(format_args!("warning: {error}; using --method {}", stand_in.name()));
                stand_in.prepare(history, settings)
            }
            prepared => prepared,
        }
    }
}
