"""Which tests are slow, long, or depend on Slurm's version. Each entry is the start of a test's id, below tests/."""

# `make quick` leaves these out, and `make test` runs them. They wait out real timeouts, or start many whole monitors.
SLOW = (
    "link/ssh/test_faults.py",
    "link/ssh/test_monitor.py",
    "logs/test_scanner.py::test_a_file_that_hangs_is_found_out",
    "probe/node/test_native_stacks.py",
    "probe/runtime/test_server.py::test_no_more_workers_are_started",
    "test_packaging.py",
    "trackers/wandb/test_api.py",
    "tui/screens/monitor/test_demo.py",
    "tui/screens/pages/",
    "tui/screens/test_overlay.py",
    "tui/test_bugs.py",
    "tui/test_clusters.py",
    "tui/test_keys.py",
    "tui/test_monkey.py",
    "tui/test_pictures.py::test_a_page",
    "usage/test_report.py::test_100000_rows",
)

# CI runs the cluster tests among these on a second Slurm. They parse its output, or use what differs between releases.
# A test that only needs a feature which both versions have does not belong here.
VERSIONED = (
    "actions/test_consent.py::test_slurm_itself_spares",
    "actions/test_resume.py::test_a_job_waits_for_the_tasks",
    "actions/test_same_job.py::test_a_het_job_is_followed_on",
    "actions/test_same_job.py::test_an_ended_job_gets_the_environment",
    "actions/test_same_job.py::test_arguments_that_accounting_cannot_store",
    "actions/test_strict_site.py::test_a_follow_on_of_a_large_array",
    "actions/test_strict_site.py::test_an_entry_of_scrontab",
    "actions/test_strict_site.py::test_check_knows_every_limit",
    "actions/verbs/test_cancel.py",
    "actions/verbs/test_extend.py::test_a_running_job_is_denied",
    "actions/verbs/test_requeue.py::test_a_running_job_restarts_with_the_changes",
    "actions/verbs/test_requeue.py::test_forgotten_tasks_are_submitted_again",
    "actions/verbs/test_requeue.py::test_srun_still_works",
    "cluster/test_lab.py::test_the_strict_site_has_scrontab",
    "cluster/test_lab.py::test_the_strict_site_limits_the_rate",
    "forward/test_open.py::test_a_server_on_the_second_node",
    "inspection/test_look.py::test_it_leaves_no_mark",
    "locators/test_search.py::test_a_steps_log_is_in_the_folder",
    "logs/test_slurmstepd.py",
    "monitor/test_sweep.py::test_a_cancelled_job",
    "monitor/test_sweep.py::test_a_job_that_cannot_open_its_log",
    "monitor/test_sweep.py::test_jobs_that_leave_no_error_line",
    "slurm/batch/test_options.py",
    "slurm/batch/test_sbatch.py::test_a_refusal",
    "slurm/batch/test_sbatch.py::test_a_trial",
    "slurm/queue/",
    "slurm/resources/",
    "slurm/srun/",
    "slurm/test_rate_limit.py",
    "submit/test_builder.py::test_processes_and_threads",
    "submit/test_check.py::test_the_clusters_limits",
    "tui/cli/test_doctor.py::test_all_is_well",
    "usage/test_known_jobs.py::test_memory_held_by_four_tasks",
    "usage/test_known_jobs.py::test_sstat_follows_one_task",
    "why/test_why.py::test_a_job_never_starts_only_if",
    "why/test_why.py::test_a_qos_limit_is_told",
    "why/test_why.py::test_resources_priority_and_a_dependency",
    "zoo/test_zoo.py",
)

# These take a minute or so, mostly to wait for a time limit or a stall. The workers begin with them.
LONG = (
    "actions/test_resume.py::test_a_sweep_is_pruned",
    "evidence/test_idle_allocations.py::test_a_shell_that_computes_nothing",
    "diagnosis/test_launchers.py::test_a_job_that_requeues_itself",
    "diagnosis/test_launchers.py::test_a_job_that_submits_itself",
    "diagnosis/test_launchers.py::test_an_end_on_the_warning_signal",
    "diagnosis/test_silent_jobs.py::test_a_dead_rank_and_a_finished_loop",
    "diagnosis/test_silent_jobs.py::test_a_fast_loop_that_stops",
    "diagnosis/test_silent_jobs.py::test_jobs_that_talk",
    "diagnosis/test_silent_jobs.py::test_no_healthy_job",
    "roles/test_real.py::test_servers_and_a_parsl_block",
    "tui/screens/pages/test_plot.py::test_a_silent_offline_run",
    "watch/test_watch.py::test_an_attempt_that_was_requeued_unseen",
    "workflows/test_snakemake.py",
    "zoo/test_zoo.py::test_every_face",
)


def is_in(entries, item):
    return item.nodeid.removeprefix("tests/").startswith(entries)


def with_long_first(items, workers):
    """xdist's worksteal gives each worker one stretch of the list, so each stretch begins with its share of them."""
    long = [item for item in items if is_in(LONG, item)]
    rest = [item for item in items if not is_in(LONG, item)]
    ordered = []
    for worker in range(workers):
        size = (len(items) - len(ordered)) // (workers - worker)
        share = long[worker::workers]
        room = max(0, size - len(share))
        ordered += share + rest[:room]
        del rest[:room]
    return ordered + rest
