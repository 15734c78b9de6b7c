"""What keeps a process working: RQ threads, the sweeper, signals."""
