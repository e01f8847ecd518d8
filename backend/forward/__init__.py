"""Makes a job's server reachable from this machine: `svigil open`, and the key `b`."""
