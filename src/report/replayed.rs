//! A replay in words and figures, for the terminal and the page alike.

use super::table::number;
use crate::forecast::{Comparison, Pool, Reactive, Run};

pub struct Replayed {
    pub method: String,
    pub load: String,
    pub comparison: Comparison,
}

impl Replayed {
    pub(super) const HEADER: [&str; 5] = ["SCALER", "TARGET", "VM-HOURS", "HOURS SHORT", "UNMET DEMAND"];

    pub(super) fn setting(&self) -> String {
        let Pool { capacity, idle, boot_delay, .. } = self.comparison.pool;
        let (load, capacity, idle) = (&self.load, number(capacity), 100.0 * idle);
        format!(
            "An autoscaler replayed on the total {load}. A VM carries {capacity}, idles at {idle:.0}% and boots in {boot_delay}."
        )
    }

    pub(super) fn rows(&self) -> Vec<[String; 5]> {
        let row = |name: String, target: f64, run: &Run| {
            let (target, unmet) = (format!("{:.0}%", 100.0 * target), format!("{:.3}%", 100.0 * run.unmet));
            [name, target, format!("{:.0}", run.vm_hours), format!("{:.2}", run.hours_short), unmet]
        };
        let Comparison { pool, led, reactive, .. } = &self.comparison;
        let reactive = reactive.iter().flatten();
        let reactive = reactive
            .map(|Reactive { target, window, run }| row(format!("reactive, stabilised for {window}"), *target, run));
        let mut rows: Vec<_> =
            [row(format!("led by {}", self.method), pool.target, led)].into_iter().chain(reactive).collect();
        rows.dedup();
        rows
    }

    pub(super) fn verdict(&self) -> String {
        let led = &self.comparison.led;
        match &self.comparison.reactive {
            None => "No reactive scaler keeps to as few VM-hours.".into(),
            Some([best, _]) if best.run.unmet == 0.0 && led.unmet == 0.0 => {
                "Neither scaler is ever short. A higher --target-utilisation would tell them apart.".into()
            }
            Some([best, _]) if best.run.unmet == 0.0 => {
                "At equal VM-hours a reactive scaler is never short, and the one led by the forecast is.".into()
            }
            Some([best, _]) if led.unmet > best.run.unmet => format!(
                "At equal VM-hours, the forecast does not pay: it leaves {:.1} times the best reactive scaler's unmet demand.",
                led.unmet / best.run.unmet
            ),
            Some([by_demand, by_time]) => format!(
                "At equal VM-hours, the forecast leaves {:.0}% of the best reactive scaler's unmet demand, and {:.0}% of its time short.",
                100.0 * led.unmet / by_demand.run.unmet,
                100.0 * led.hours_short / by_time.run.hours_short
            ),
        }
    }
}
