"""What differs between Slurm's releases. Nothing else compares versions."""

from msgspec import Struct

OLDEST = "20.11"


class Features(Struct, frozen=True):
    version: tuple[int, ...] = ()

    @property
    def release(self) -> str:
        return "{}.{:02}".format(*self.version) if len(self.version) > 1 else "of an unknown version"

    @property
    def is_supported(self) -> bool:
        return self.version >= (20, 11)

    @property
    def has_submit_line(self) -> bool:
        """Accounting records the command line of each job and step."""
        return self.version >= (21, 8)

    @property
    def has_full_overlap(self) -> bool:
        """`srun --overlap` shares memory and GPUs too, and so holds up no other step."""
        return self.version >= (22, 5)

    @property
    def srun_inherits_cpus(self) -> bool:
        """A step gets its job's `--cpus-per-task`."""
        return not (22, 5) <= self.version < (23, 11)

    @property
    def has_account_lineage(self) -> bool:
        """An association names the accounts above it."""
        return self.version >= (23, 11)

    @property
    def shows_submit_line(self) -> bool:
        """`scontrol show job` has the command line."""
        return self.version >= (25, 11)

    @property
    def makes_log_folders(self) -> bool:
        """A log's folder that is missing is made when the job starts."""
        return self.version >= (23, 2)

    @property
    def has_no_vni(self) -> bool:
        """`srun --network=no_vni`, with which a step takes none of a Slingshot network's resources."""
        return self.version >= (23, 2)

    @property
    def counts_page_cache(self) -> bool:
        """With cgroup v2, a task's memory is its `memory.current`."""
        return self.version >= (23, 11)

    @property
    def filters_cancels(self) -> bool:
        """`scancel --ctld` has the controller apply a filter, task by task and in one request."""
        return self.version >= (24, 5, 1)

    @property
    def expands_name_at_start(self) -> bool:
        """`%x` in a log's name is the job's name when it starts, and not the one that it was submitted with."""
        return self.version >= (24, 5, 2)

    @property
    def expands_last_digit(self) -> bool:
        """`%b` in a log's name."""
        return self.version >= (24, 11)

    @property
    def expands_restarts(self) -> bool:
        """`%r` in a log's name."""
        return self.version >= (25, 11)

    @property
    def expands_node_name(self) -> bool:
        """`%N` in a log's name is Slurm's name for the node, and not the host's own."""
        return self.version >= (25, 11)

    @property
    def drops_every_backslash(self) -> bool:
        """In a log's name. Otherwise one of a doubled pair is kept."""
        return self.version >= (25, 11)
