//! The flags that change how networks are trained.

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};

use crate::api::Plan;
use crate::forecast::{self, Experiment, Settings, Variant};
use crate::nn::Device;

#[derive(Clone, Copy, ValueEnum)]
pub enum DeviceName {
    Cpu,
    Cuda,
}

impl DeviceName {
    pub fn open(self) -> Result<Device> {
        match self {
            Self::Cpu => Ok(Device::Cpu),
            Self::Cuda => Device::cuda().context("--device cuda"),
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Sfe {
    /// Replace the samples with the lowest Φ
    Paper,
    /// The same, with Φ over four windows
    Long,
    /// Replace any, by draws in proportion to Φ
    Weighted,
    /// Replace samples at random
    Random,
}

#[derive(Clone, Copy, ValueEnum)]
enum Network {
    Plain,
    Enhanced,
}

#[derive(Args)]
#[command(next_help_heading = "Training")]
pub struct Training {
    /// Where fleet and per-vm train; cuda needs the CUDA build
    #[arg(long, default_value = "cpu")]
    device: DeviceName,
    /// Training steps for each network [default: the method's]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    steps: Option<u32>,
    /// Samples in a training step, up to 4096 [default: the method's]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..=4_096))]
    batch_size: Option<u32>,
    /// How the second network's samples are chosen
    #[arg(long, value_name = "FORM", default_value = "paper", hide_short_help = true)]
    sfe: Sfe,
    /// Train only this network, and use it whatever validation says
    #[arg(long, value_name = "NETWORK", hide_short_help = true)]
    only: Option<Network>,
    /// Give a baseline its usual settings, without a grid search
    #[arg(long, hide_short_help = true)]
    no_search: bool,
}

impl Training {
    pub fn device(&self) -> Result<Device> {
        self.device.open()
    }

    pub fn settings(&self, plan: &Plan) -> Settings {
        let sfe = match self.sfe {
            Sfe::Paper => forecast::Sfe::Paper,
            Sfe::Long => forecast::Sfe::Long,
            Sfe::Weighted => forecast::Sfe::Weighted,
            Sfe::Random => forecast::Sfe::Random,
        };
        let only = self.only.map(|network| match network {
            Network::Plain => Variant::Plain,
            Network::Enhanced => Variant::Enhanced,
        });
        let [steps, batch_size] = [self.steps, self.batch_size].map(|count| count.map(|count| count as usize));
        Settings {
            steps,
            batch_size,
            experiment: Experiment { sfe, only, no_search: self.no_search },
            ..plan.settings.clone()
        }
    }
}
