#!/bin/sh
# Slurm's PrologSlurmctld and EpilogSlurmctld. Slurm passes no PATH, so set these five lines.
export PATH=/opt/aidc/bin:/usr/bin:/bin
export SLURM_CONF=/etc/slurm/slurm.conf
export AIDC_SERVER=127.0.0.1:50051
export AIDC_TTL=10min
LOG=/var/log/slurm/aidc.log

case $SLURM_JOB_COMMENT in *aidc:*) ;; *) exit 0 ;; esac

# Slurm waits for one second at most, even if Python is slow to start. The command has a session of
# its own and goes on after that, so a slow controller still hears of the job.
true 2>/dev/null >>"$LOG" || LOG=/dev/null
timeout 1 setsid --fork --wait \
    aidc slurm "${SLURM_SCRIPT_CONTEXT%_slurmctld}" --timeout 60s >>"$LOG" 2>&1
exit 0
