"""Before the queue: checklist, estimate, script builder and staging."""
