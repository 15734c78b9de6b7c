route:
  receiver: nod  # beside a pager, give Nod a route of its own with `continue: true`
  group_by: [alertname, job]  # one group is one thread, unless the trigger has a group_by
  group_wait: 10s
  group_interval: 1m  # a resolution can take this long to arrive

receivers:
  - name: nod
    webhook_configs:
      - url: http://127.0.0.1:3000/triggers/pages
        send_resolved: true
        max_alerts: 100
        http_config:
          authorization:
            credentials_file: pages-secret  # holds the value of PAGES_SECRET
