creation_time: 1798355924735
effective_trace_archival_retention: null
experiment_id: '0'
last_update_time: 1798355924735
lifecycle_stage: active
name: Default
trace_location: null
workspace: default
