"""What has happened to a job: its attempts, its lineage, and the journal of actions."""
