groups:
  - name: twinrun
    rules:
      - alert: TwinrunDown
        expr: up{job="twinrun"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The twinrun server does not answer.
          description: Workers keep their runs, and send them when it is back.

      - alert: TwinrunDiskLow
        expr: twinrun_disk_free_bytes < 5 * 1024 * 1024 * 1024
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The server's disk has under 5 GiB free.
          description: Run `twinrun gc --keep 30d`. At 64 MiB it takes no more jobs or traces.

      - alert: TwinrunJobsUnservable
        expr: twinrun_unservable_jobs > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Jobs wait for a worker that is not there.
          description: The command `twinrun list` says what each lacks.

      - alert: TwinrunQueueSlow
        expr: twinrun_queue_oldest_seconds > 6 * 3600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A run has been queued for over six hours.
          description: Add workers, or cancel jobs.

      - alert: TwinrunLosingWorkers
        expr: increase(twinrun_lost_leases_total[30m]) > 5
        labels: {severity: warning}
        annotations:
          summary: Over five attempts were lost in half an hour.
          description: The log's run_lost events name the workers.

      - alert: TwinrunCallsFailing
        expr: sum by (instance) (rate(twinrun_rpcs_total{code=~"INTERNAL|UNKNOWN|DATA_LOSS"}[10m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Calls fail inside the server.
          description: Check its disk and its log.

      - alert: TwinrunStoreSlow
        expr: histogram_quantile(0.99, rate(twinrun_store_duration_seconds_bucket{kind="write"}[10m])) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Writes to the database take over a second.
          description: Move TWINRUN_HOME to a faster local disk.

      - alert: TwinrunSuspectDevice
        expr: twinrun_suspect_devices > 0
        labels: {severity: critical}
        annotations:
          summary: Runs that match elsewhere differ on one GPU or machine.
          description: "`twinrun workers` names it. Drain and test it, then pass --clear."

      - alert: TwinrunDivergence
        expr: sum by (instance) (increase(twinrun_divergences_total[1h])) > 0
        labels: {severity: info}
        annotations:
          summary: An audit found a divergence in the last hour.
          description: See `twinrun list`.
