use AttemptState::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const DAY: i64 = 86_400;
const AUTO: Placement = Placement::GpuOrCpu(Duration::from_secs(180));

/// A forecaster's Jobs, status and model, to which decisions are applied as a pass would.
struct World {
    owner: Owner,
    now: i64,
    fingerprint: &'static str,
    run_now: Option<&'static str>,
    may_start: bool,
    placement: Placement,
    drifted: bool,
    recorded: Option<Attempt>,
    jobs: Vec<SeenJob>,
    model: Option<(Attempt, i64)>,
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

impl World {
    fn new() -> Self {
        let owner = Owner { namespace: "default".into(), name: "web".into(), uid: "uid".into() };
        Self {
            owner,
            now: 0,
            fingerprint: "a",
            run_now: None,
            may_start: true,
            placement: Placement::Cpu,
            drifted: false,
            recorded: None,
            jobs: vec![],
            model: None,
        }
    }

    fn trained() -> Self {
        let mut world = Self::new();
        world.pass();
        world.finish(JobSucceeded);
        world.pass();
        world
    }

    /// Returns the trigger of the Job that it starts.
    fn pass(&mut self) -> Option<Trigger> {
        let model = self.model.as_ref().map(|(by, second)| SeenModel {
            job: &by.job,
            fingerprint: &by.fingerprint,
            stored_at: at(*second),
            partial: false,
        });
        let Self { fingerprint, run_now, placement, drifted, .. } = *self;
        let may_start = self.may_start.then(|| at(self.now));
        let interval = Duration::from_secs(DAY.unsigned_abs());
        let (owner, recorded, jobs) = (&self.owner, self.recorded.as_ref(), &self.jobs[..]);
        let decision = decide(
            Facts {
                owner,
                fingerprint,
                run_now,
                interval,
                timeout: interval / 24,
                placement,
                shards: 1,
                may_start,
                drifted,
                recorded,
                jobs,
                model,
            },
            at(self.now),
        );
        self.jobs.iter_mut().for_each(|job| job.leaving |= decision.delete.contains(&job.attempt.job));
        self.jobs.extend(decision.start.clone().map(|attempt| SeenJob {
            attempt,
            state: JobRunning,
            message: None,
            started: false,
            leaving: false,
            failing: false,
            misplaced: false,
        }));
        self.recorded = decision.start.clone().or(decision.last);
        decision.start.map(|attempt| attempt.trigger)
    }

    fn pass_at(&mut self, second: i64) -> Option<Trigger> {
        self.now = second;
        self.pass()
    }

    fn finish(&mut self, state: AttemptState) {
        if let Some(job) = self.jobs.iter_mut().find(|job| job.state.is_active() && !job.leaving) {
            job.state = state;
            self.model = (state == JobSucceeded).then(|| (job.attempt.clone(), self.now)).or(self.model.take());
        }
    }

    fn collect_garbage(&mut self) {
        self.jobs.retain(|job| !job.leaving);
    }
}

#[test]
fn the_first_job_waits_for_history_and_the_next_for_the_interval() {
    let mut world = World { may_start: false, ..World::new() };
    assert_eq!(world.pass(), None);
    world.may_start = true;
    assert_eq!([world.pass(), world.pass()], [Some(Trigger::NoModel), None]);
    world.finish(JobSucceeded);
    assert_eq!([world.pass_at(DAY - 1), world.pass_at(DAY)], [None, Some(Trigger::Interval)]);
}

#[test]
fn losing_the_status_or_a_finished_job_starts_no_training() {
    let mut world = World::new();
    world.pass();
    world.recorded = None;
    assert_eq!(world.pass(), None, "the running Job is adopted");
    world.finish(JobSucceeded);
    world.jobs.clear();
    assert_eq!((world.pass(), world.recorded.take().unwrap().state), (None, JobSucceeded));
    assert_eq!(world.pass_at(DAY / 2), None);
}

#[test]
fn failures_wait_twice_as_long_each_time_up_to_an_hour() {
    let mut world = World::new();
    world.pass();
    for minutes in [1, 2, 4, 8, 16, 32, 60, 60] {
        world.finish(JobFailed);
        let failed = world.now;
        assert_eq!([world.pass(), world.pass_at(failed + minutes * 60 - 1)], [None, None]);
        assert_eq!(world.pass_at(failed + minutes * 60), Some(Trigger::Retry));
        world.collect_garbage();
        assert!(world.jobs.len() <= 2);
    }
    world.finish(OutOfMemory);
    world.fingerprint = "b";
    assert_eq!(world.pass(), Some(Trigger::NoModel), "new settings wait for nothing");
    assert_eq!(world.recorded.unwrap().failures, 0);
}

#[test]
fn new_settings_stop_the_running_job_before_another_starts() {
    let mut world = World::trained();
    world.fingerprint = "b";
    assert_eq!(world.pass(), Some(Trigger::SettingsChanged));
    world.fingerprint = "c";
    assert_eq!([world.pass(), world.pass()], [None, None]);
    assert_eq!(world.recorded.as_ref().unwrap().state, JobCancelled);
    world.collect_garbage();
    assert_eq!(world.pass(), Some(Trigger::SettingsChanged));
}

#[test]
fn a_job_that_a_queue_never_admits_meets_its_deadline() {
    let mut world = World::new();
    world.pass();
    world.jobs[0].state = JobPending;
    assert_eq!([world.pass_at(3_600), world.pass_at(3_700)], [None, None]);
    assert_eq!(world.recorded.as_ref().unwrap().state, DeadlineExceeded);
    world.collect_garbage();
    assert_eq!(world.pass_at(3_760), Some(Trigger::Retry));
}

#[test]
fn other_resources_or_nodes_replace_a_job_that_waits_or_has_failed_but_not_one_that_runs() {
    for (state, started, next) in
        [(JobPending, false, Some(Trigger::Retry)), (OutOfMemory, true, Some(Trigger::Retry)), (JobRunning, true, None)]
    {
        let mut world = World::new();
        world.pass();
        (world.jobs[0].state, world.jobs[0].started) = (state, started);
        assert_eq!(world.pass_at(1), None);
        world.jobs[0].misplaced = true;
        let at_once = world.pass_at(2);
        world.collect_garbage();
        assert_eq!(at_once.or(world.pass_at(3)), next, "{state:?}");
    }
}

#[test]
fn each_value_of_run_now_starts_one_job() {
    let mut world = World { run_now: Some("1"), ..World::trained() };
    assert_eq!(world.pass(), Some(Trigger::Requested));
    world.finish(JobSucceeded);
    assert_eq!(world.pass(), None);
    world.run_now = None;
    assert_eq!(world.pass(), None);
}

#[test]
fn a_deleted_model_is_trained_again_but_not_in_a_loop() {
    let mut world = World { model: None, ..World::trained() };
    assert_eq!([world.pass_at(59), world.pass_at(60)], [None, Some(Trigger::NoModel)]);
}

#[test]
fn auto_moves_to_the_cpu_when_a_gpu_job_does_not_start_or_fails_and_tries_a_gpu_again_next_time() {
    let mut world = World { placement: AUTO, ..World::new() };
    assert_eq!([world.pass(), world.pass_at(179), world.pass_at(180)], [Some(Trigger::NoModel), None, None]);
    assert_eq!(world.recorded.as_ref().unwrap().state, GpuUnavailable);
    world.collect_garbage();
    assert_eq!((world.pass(), world.jobs[0].attempt.gpu), (Some(Trigger::CpuFallback), false));
    world.finish(JobSucceeded);

    assert_eq!((world.pass_at(2 * DAY), world.jobs[1].attempt.gpu), (Some(Trigger::Interval), true));
    world.jobs[1].started = true;
    assert_eq!((world.pass_at(2 * DAY + 600), world.recorded.as_ref().unwrap().state), (None, JobRunning));
    world.finish(JobFailed);
    assert_eq!(world.pass(), Some(Trigger::CpuFallback));
}

#[test]
fn gpu_never_moves_to_the_cpu() {
    let mut world = World { placement: Placement::Gpu, ..World::new() };
    assert_eq!([world.pass(), world.pass_at(3_000), world.pass_at(3_700)], [Some(Trigger::NoModel), None, None]);
    world.collect_garbage();
    assert_eq!((world.pass_at(3_760), world.jobs[0].attempt.gpu), (Some(Trigger::Retry), true));
}

#[test]
fn drift_that_training_does_not_mend_waits_twice_as_long_each_time() {
    let mut world = World { drifted: true, ..World::trained() };
    for (hours, trigger) in
        [1, 2, 4, 8, 16].map(|hours| (hours, Trigger::Drift)).into_iter().chain([(24, Trigger::Interval)])
    {
        let due = world.now + hours * 3_600;
        assert_eq!([world.pass_at(due - 1), world.pass_at(due)], [None, Some(trigger)]);
        world.finish(JobSucceeded);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn whatever_happens_at_most_one_job_is_active(events in prop::collection::vec(0..14, 0..60)) {
        let mut world = World::new();
        for event in events {
            match event {
                0 => world.finish(JobSucceeded),
                1 => world.finish(JobFailed),
                2 => world.collect_garbage(),
                3 => world.fingerprint = if world.fingerprint == "a" { "b" } else { "a" },
                4 => world.run_now = Some(if world.run_now == Some("1") { "2" } else { "1" }),
                5 => world.recorded = None,
                6 => world.model = None,
                7 => world.jobs.iter_mut().for_each(|job| job.leaving = true),
                8 => world.now += DAY,
                9 => world.drifted = !world.drifted,
                10 => world.placement = if world.placement == AUTO { Placement::Gpu } else { AUTO },
                11 => world.placement = Placement::Cpu,
                _ => world.now += 90,
            }
            world.pass();
            prop_assert!(world.jobs.iter().filter(|job| job.state.is_active()).count() <= 1);
            let settled = world.recorded.clone();
            prop_assert_eq!((world.pass(), &world.recorded), (None, &settled), "a second pass changes nothing");
        }
    }
}
