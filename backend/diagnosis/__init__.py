"""Why a task failed, and what needs the user."""
