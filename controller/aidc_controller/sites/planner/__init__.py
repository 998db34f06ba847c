"""The planner's side: it publishes each site's Intent, and reads the sites' reports."""
