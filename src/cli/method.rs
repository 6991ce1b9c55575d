//! The values of `--method`.

use clap::ValueEnum;

use crate::api::spec;
use crate::forecast::{self, Baseline, Fleet, Forecaster, Model, Rival, Rivals, Settings, Workplace};
use crate::history::History;
use crate::nn::Device;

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
    /// Ridge regression on the last steps
    Linear,
    /// ARIMA, with the orders that do best
    Arima,
    /// Smoothing of level, trend and season
    HoltWinters,
    /// Support vector regression
    Svr,
    /// A bidirectional LSTM for each load
    Bilstm,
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
    /// It can be saved.
    Model(Box<Model>),
    Other(Box<dyn Forecaster>),
}

impl Ready {
    pub fn forecaster(&self) -> &dyn Forecaster {
        match self {
            Self::Model(model) => &**model,
            Self::Other(forecaster) => &**forecaster,
        }
    }

    pub fn model(&self) -> Option<&Model> {
        if let Self::Model(model) = self { Some(model) } else { None }
    }
}

impl Method {
    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    /// These go through a whole series for each call, which rules out a step-by-step replay.
    pub fn is_rival(self) -> bool {
        matches!(self, Self::Linear | Self::Arima | Self::HoltWinters | Self::Svr | Self::Bilstm)
    }

    /// Trains, if this method does.
    pub fn prepare(self, history: &History, settings: &Settings, device: &Device) -> forecast::Result<Ready> {
        let progress = &super::progress::Bar::new("Training");
        let rival = |rival| {
            let rivals = Rivals::train(rival, history, settings, progress);
            if let count @ 1.. = rivals.untuned(history) {
                super::tell(format_args!(
                    "warning: {count} series have too few samples for {}, and get the last value",
                    self.name()
                ));
            }
            Ok(Ready::Other(Box::new(rivals)))
        };
        let method = match self {
            Self::Linear => return rival(Rival::Linear),
            Self::Arima => return rival(Rival::Arima),
            Self::HoltWinters => return rival(Rival::HoltWinters),
            Self::Svr => return rival(Rival::Svr),
            Self::Bilstm => return rival(Rival::BiLstm),
            Self::Fleet => forecast::Method::Fleet,
            Self::PerVm => forecast::Method::PerVm,
            Self::Pretrained => return Ok(Ready::Other(Box::new(Fleet::pretrained(settings.window)))),
            Self::LastValue => return Ok(Ready::Other(Box::new(Baseline::LastValue))),
            Self::Seasonal => return Ok(Ready::Other(Box::new(Baseline::Seasonal))),
        };
        let workplace = Workplace { device: device.clone(), progress, ..Workplace::default() };
        Ok(Ready::Model(Box::new(Model::train(history, &Settings { method, ..settings.clone() }, None, &workplace)?)))
    }

    /// With too little history to train on, falls back as the operator does, and says so.
    /// Returns the method that is used.
    pub fn prepare_or_stand_in(
        self,
        history: &History,
        settings: &Settings,
        device: &Device,
    ) -> forecast::Result<(Self, Ready)> {
        match self.prepare(history, settings, device) {
            Err(error @ forecast::Error::TooLittleHistory { .. }) => {
                let stand_in = if self == Self::Fleet { Self::Pretrained } else { Self::LastValue };
                super::tell(format_args!("warning: {error}; using --method {}", stand_in.name()));
                Ok((stand_in, stand_in.prepare(history, settings, device)?))
            }
            prepared => Ok((self, prepared?)),
        }
    }
}
