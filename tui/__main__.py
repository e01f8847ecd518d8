"""Where the program starts."""

import atexit
import gc
import sys

# Python's default of 700 has it search for garbage hundreds of times while modules load and a queue is parsed.
OBJECTS_BETWEEN_COLLECTIONS = 50_000


def main() -> None:
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # The last search for garbage would only delay the exit.
    if sys.argv[1:] == ["status"]:  # tmux runs this all day, and loading click would double its time.
        from svigil.backend import clock
        from svigil.backend.watch import status

        if len(records := status.load()) == 1:
            print(status.line(records[0], clock.now()))
            return
    from svigil.tui import cli

    cli.main(prog_name="svigil")


if __name__ == "__main__":
    main()
