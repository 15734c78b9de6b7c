groups:
  - name: shop
    rules:
      # One series for each job, so that a plan's check can be `result.value < 0.01`.
      - record: job:errors:ratio
        expr: sum by (job) (rate(requests_total{status="500"}[1m])) / sum by (job) (rate(requests_total[1m]))

      - alert: HighErrorRate
        expr: job:errors:ratio > 0.01
        for: 30s
        labels:
          severity: page
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests to {{ $labels.job }} fail."
          metric: 'job:errors:ratio{job="{{ $labels.job }}"}'  # tells the model what to graph and check
