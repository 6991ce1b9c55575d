use super::*;

fn replay(total: &History, days: i64, idle: f64) -> Comparison {
    let pool = Pool {
        capacity: 0.1,
        target: 0.7,
        idle,
        boot_delay: Span::from_minutes(15),
        stabilisation: Span::from_minutes(5),
    };
    let origin = total.ticks().unwrap().start + 288 * days;
    let replay = Replay { total, load: 0, origin, pool, quantile: 0.9, peak_steps: 5, horizon: 5, memory: usize::MAX };
    replay.run(&Fleet::pretrained(8)).unwrap().unwrap()
}

fn of_demand(days: usize, demand: impl Fn(usize) -> f32) -> History {
    history(["load"], &[("a", [(0..288 * days).map(demand).collect()])]).summed()
}

#[test]
fn a_pool_does_not_ratchet_up_on_its_own_idle_load() {
    // 1 + 0.03 n = 0.07 n at 25 VMs, of whose capacity 0.07 each is left for the demand.
    let steady = replay(&of_demand(5, |_| 0.99), 1, 0.3).led;
    assert!(steady.room.iter().all(|room| (1.74..1.83).contains(room)), "{:?}", steady.room);

    let daily = replay(&of_demand(15, |step| if (100..200).contains(&(step % 288)) { 2.0 } else { 0.5 }), 3, 0.2).led;
    let days: Vec<f64> = daily.room.chunks_exact(288).map(|day| day.iter().sum()).collect();
    assert!(days[days.len() - 1] < 1.05 * days[2], "{days:?}");
}

#[test]
fn a_saturated_pool_grows_until_it_meets_the_demand() {
    let led = replay(&of_demand(3, |step| if step < 600 { 1.0 } else { 5.0 }), 2, 0.05).led;
    assert!(
        led.hours_short > 0.25 && led.hours_short < 2.0 && led.room[60..].iter().all(|&room| room > 5.0),
        "{led:?}"
    );
}

#[test]
fn recurring_ramps_are_met_with_less_than_half_the_reactive_shortfall_at_equal_cost() {
    let Comparison { led, reactive, .. } = replay(&fleet(6, 18).summed(), 14, 0.05);
    let [reactive, _] = reactive.unwrap();
    assert!((reactive.run.vm_hours / led.vm_hours - 1.0).abs() < 0.01);
    assert!(led.unmet < 0.5 * reactive.run.unmet, "{} {}", led.unmet, reactive.run.unmet);
}
