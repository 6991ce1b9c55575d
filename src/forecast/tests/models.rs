use super::*;

#[test]
fn the_same_seed_gives_the_same_bytes_on_any_number_of_threads() {
    let history = fleet(2, 2);
    for method in METHODS {
        let bytes = |threads, seed| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| train(&history, &Settings { seed, ..quick(method) }))
        };
        assert!(bytes(1, 0).to_bytes() == bytes(3, 0).to_bytes());
        assert_ne!(bytes(1, 0).summary.validation, bytes(1, 1).summary.validation);
    }
}

#[test]
fn a_vms_own_network_does_not_depend_on_the_other_vms() {
    let [few, more] =
        [fleet(1, 2), fleet(3, 2)].map(|history| outlook(&history, &train(&history, &quick(Method::PerVm)), 12));
    assert_eq!(few.vms["web-1"], more.vms["web-1"]);
}

#[test]
fn delta_and_the_window_change_the_model_and_one_load_or_no_delta_leave_one_network() {
    let mut history = fleet(2, 2);
    for method in METHODS {
        let errors = |delta, window| train(&history, &Settings { delta, window, ..quick(method) }).summary.validation;
        let (usual, strong, wide, without) = (errors(0.1, 8), errors(0.5, 8), errors(0.1, 32), errors(0.0, 8));
        assert_eq!((strong.plain, without.plain, without.enhanced), (usual.plain, usual.plain, None));
        assert!(strong.enhanced != usual.enhanced && wide.plain != usual.plain);
    }
    history.keep_loads(|load| load.name == "cpu");
    METHODS.iter().for_each(|&method| assert_eq!(train(&history, &quick(method)).summary.validation.enhanced, None));
}

#[test]
fn each_vm_gets_the_network_with_the_lower_validation_error() {
    let variants: Vec<Variant> = (0..8)
        .map(|seed| {
            let model = train(&fleet(1, 2), &Settings { seed, delta: 0.5, ..quick(Method::PerVm) });
            assert_eq!(model.variant_of("web-1"), Some(model.summary.validation.variant()));
            model.summary.validation.variant()
        })
        .collect();
    assert!(variants.contains(&Variant::Plain) && variants.contains(&Variant::Enhanced));
}

#[test]
fn a_worse_network_does_not_replace_the_one_being_served() {
    let history = fleet(1, 6);
    for method in METHODS {
        let good = train(&history, &Settings { steps: Some(150), batch_size: Some(32), delta: 0.0, ..quick(method) });
        let next =
            Model::train(&history, &Settings { steps: Some(1), ..quick(method) }, Some(&good), &Workplace::default())
                .unwrap();
        assert_eq!((good.summary.outcome, next.summary.outcome), (Outcome::Replaced, Outcome::KeptPrevious));
        assert_eq!(next.summary.validation.previous, Some(good.summary.validation.plain));
        assert_eq!(outlook(&history, &next, 12), outlook(&history, &good, 12));
    }
}

#[test]
fn a_saved_model_opens_whole_and_a_damaged_one_does_not() {
    for method in METHODS {
        let model = train(&fleet(1, 2), &quick(method));
        let bytes = model.to_bytes();
        assert!(Model::from_bytes(&bytes).unwrap() == model);
        for place in (0..bytes.len()).step_by(bytes.len() / 40).chain((0..600).step_by(7)) {
            let mut damaged = bytes.clone();
            damaged[place] ^= 1;
            assert!(Model::from_bytes(&damaged).is_err() && Model::from_bytes(&bytes[..place]).is_err(), "{place}");
        }
        let mut newer = bytes.clone();
        newer[bytes.windows(9).position(|text| text == br#"format\":"#).unwrap() + 9] = b'2';
        assert!(matches!(Model::from_bytes(&newer), Err(FileError::Format(2))));
    }
}

#[test]
fn a_task_of_several_pages_arrives_whole_with_its_gaps() {
    let long = || [vec![0.5; 1_500_000], vec![1.0; 700_000]];
    let history =
        history(["cpu", "disk"], &[("a", long()), ("b", [vec![f32::NAN, 0.5, f32::NAN, 0.25], vec![]]), ("c", long())]);
    let mut asked = Vec::new();
    let task = Task::collect(|after| {
        asked.push(after.to_owned());
        Ok::<_, FileError>(Task::page(&quick(Method::Fleet), &history, 1_500_000, after))
    });
    assert!(task.is_ok_and(|task| task.history == history && task.settings == quick(Method::Fleet)));
    assert_eq!(asked, ["", "a", "c"]);
}

#[test]
fn a_fleet_trains_after_an_old_vm_and_on_the_total_of_short_lived_ones() {
    let life = |start: usize, steps: usize| {
        [[vec![f32::NAN; start], (0..steps).map(|step| (step % 7) as f32 / 9.0).collect()].concat()]
    };
    let names: Vec<String> = (0..20).map(|vm| vm.to_string()).collect();
    let relay: Vec<_> = names.iter().enumerate().map(|(vm, name)| (name.as_str(), life(50 * vm, 50))).collect();
    for vms in [&[("old", life(0, 50)), ("new", life(3_700, 300))][..], &relay] {
        assert_eq!(train(&history(["cpu"], vms), &quick(Method::Fleet)).summary.vms, 1);
    }
}

#[test]
fn too_little_history_is_refused_with_the_length_that_is_enough() {
    for method in METHODS {
        for horizon in [1, 12, 100] {
            let settings = Settings { horizon, ..quick(method) };
            let of_length = |span| example::fleet(1, STEP, span, example::END);
            let Err(Error::TooLittleHistory { needed, held }) =
                Model::check_history(&of_length(STEP.times(20)), &settings)
            else {
                panic!("twenty steps were enough");
            };
            assert_eq!(held, STEP.times(20));
            assert_eq!(train(&of_length(needed), &settings).summary.vms, 1);
        }
    }
}

#[test]
fn shards_join_into_the_model_that_one_pod_trains_and_a_missing_one_keeps_its_networks() {
    let (history, settings) = (fleet(5, 1), quick(Method::PerVm));
    let whole = train(&history, &settings);
    let shard = |index, count| {
        let workplace = Workplace { shard: Shard { index, count }, ..Workplace::default() };
        Model::train(&history, &settings, None, &workplace).unwrap()
    };
    for count in [2, 9] {
        assert!(Model::join((0..count).map(|index| shard(index, count)).collect(), &[], None).unwrap() == whole);
    }

    let (old, missing) = (train(&history, &Settings { seed: 1, ..settings.clone() }), Shard { index: 1, count: 2 });
    let joined = Model::join(vec![shard(0, 2)], &[missing], Some(&old)).unwrap();
    let [joined, old, whole] = [joined, old, whole].map(|model| outlook(&history, &model, 12).vms);
    assert!(joined.keys().any(|vm| missing.holds(vm)) && !joined.keys().all(|vm| missing.holds(vm)));
    assert!(joined.iter().all(|(vm, own)| *own == if missing.holds(vm) { &old } else { &whole }[vm]));
}

#[test]
fn each_form_of_sfe_gives_another_network() {
    let error = |sfe| {
        let experiment = Experiment { sfe, only: Some(Variant::Enhanced), ..Experiment::default() };
        train(&fleet(1, 2), &Settings { experiment, ..quick(Method::PerVm) }).summary.validation.plain.to_bits()
    };
    let errors = std::collections::BTreeSet::from([Sfe::Paper, Sfe::Long, Sfe::Weighted, Sfe::Random].map(error));
    assert_eq!(errors.len(), 4);
    assert!(
        errors.contains(&train(&fleet(1, 2), &quick(Method::PerVm)).summary.validation.enhanced.unwrap().to_bits())
    );
}
