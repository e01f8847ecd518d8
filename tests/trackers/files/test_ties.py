from svigil.backend.model.jobs import Task
from svigil.backend.trackers.files.ties import RunFolder, Seeker, ties


def seeker(name, paths=(), node="node1", start=100, end=200, **parameters):
    job, _, index = name.partition("_")
    spans = (range(int(index), int(index) + 1),) if index else ()
    task = Task(id=name, job_id=job, raw_id=job, spans=spans, work_dir="/w", nodes=node, started=start, ended=end)
    return Seeker(task, start, frozenset(paths), parameters)


def run(folder, host="node1", began=110, until=190, format="tensorboard", **parameters):
    return RunFolder(folder=folder, format=format, files=[("f", until)], began=began, host=host, parameters=parameters)


def tied(seekers, runs):
    return {key: [each.folder for each in tie.runs] + ["?"] * tie.is_guess for key, tie in ties(seekers, runs).items()}


def test_two_runs_on_one_node_with_nothing_to_tell_them_apart_get_no_curve():
    assert (
        tied([seeker("7", ["/w", "/w/runs"]), seeker("8", ["/w", "/w/runs"])], [run("/w/runs/a"), run("/w/runs/b")])
        == {}
    )


def test_a_node_or_a_time_of_its_own_is_a_guess():
    seekers = [seeker("7"), seeker("8", node="node2"), seeker("9", start=300, end=400)]
    runs = [run("/w/a", "node2"), run("/w/b"), run("/w/c", began=310, until=390), run("/w/old", began=1, until=50)]

    assert tied(seekers, runs) == {"7": ["/w/b", "?"], "8": ["/w/a", "?"], "9": ["/w/c", "?"]}


def test_the_last_task_of_an_array_is_not_given_the_run_of_a_sibling_that_has_ended():
    assert tied([seeker("2_0")], [run("/w/runs/2_18")]) == {}
    assert tied([seeker("2_0")], [run("/w/runs/a")]) == {"2_0": ["/w/runs/a", "?"]}


def test_a_named_folder_an_id_and_parameters_each_tell():
    seekers = [
        seeker("8120", ["/w/out"]),
        seeker("8121"),
        seeker("8122_3"),
        seeker("8123", lr=0.1),
        seeker("8124", lr=0.01),
    ]
    runs = [
        run("/w/out/tb"),
        run("/w/version_8121"),
        run("/w/r/8122-3"),
        run("/w/r/lr1e-2"),
        run("/w/version_0", lr=0.1),
    ]

    assert tied(seekers, runs) == {
        "8120": ["/w/out/tb"],
        "8121": ["/w/version_8121"],
        "8122_3": ["/w/r/8122-3"],
        "8123": ["/w/version_0"],
        "8124": ["/w/r/lr1e-2"],
    }


def test_a_counter_that_equals_a_small_job_id_is_not_taken_for_it():
    assert tied([seeker("1"), seeker("2")], [run("/w/version_0"), run("/w/version_1")]) == {}
    assert tied([seeker("1"), seeker("2")], [run(f"/w/version_{n}", format="csv") for n in (1, 2)]) == {}


def test_several_runs_at_once_in_a_tasks_folder_are_not_mixed_but_keras_phases_are_one():
    assert tied([seeker("7", ["/w/o"])], [run("/w/o/a"), run("/w/o/b")]) == {}
    assert tied([seeker("7", ["/w/o"])], [run("/w/o/train"), run("/w/o/validation")]) == {
        "7": ["/w/o/train", "/w/o/validation"]
    }
