# Envoy carries the traffic to three engines, and asks Davit which one each request should go to.
#
#   davit gateway --backend 127.0.0.1:8001 --backend 127.0.0.1:8002 --backend 127.0.0.1:8003 \
#     --picker-listen 127.0.0.1:9002 --drain-delay 3s
#   envoy -c examples/envoy/envoy.yaml
static_resources:
  listeners:
    - name: models
      address:
        socket_address: {address: 127.0.0.1, port_value: 10000}
      # A body is kept whole, for the picker and for a fallback. This is Davit's own --max-body-size.
      per_connection_buffer_limit_bytes: 67108864
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: models
                # An answer that is not streamed is silent until it is complete.
                stream_idle_timeout: 1800s
                route_config:
                  virtual_hosts:
                    - name: models
                      domains: ["*"]
                      routes:
                        - match: {prefix: /v1/}
                          route:
                            cluster: engines
                            # The default would cut every answer after 15 seconds.
                            timeout: 0s
                            # Each retry goes to the next address that the picker gave.
                            retry_policy:
                              retry_on: connect-failure,reset-before-request,retriable-status-codes
                              retriable_status_codes: [500, 502, 503]
                              num_retries: 2
                http_filters:
                  - name: envoy.filters.http.ext_proc
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
                      grpc_service:
                        envoy_grpc: {cluster_name: picker}
                      # In these modes Envoy keeps its own copy of each body, so an answer outlives a picker that crashes.
                      processing_mode:
                        request_header_mode: SEND
                        request_body_mode: BUFFERED
                        request_trailer_mode: SEND
                        response_header_mode: SEND
                        response_body_mode: STREAMED
                        response_trailer_mode: SEND
                      # The picker holds a request that must wait, for up to its --queue-timeout.
                      message_timeout: 90s
                      # While no picker answers, requests go round the engines in turn, with no limits.
                      failure_mode_allow: true
                      metadata_options:
                        receiving_namespaces: {untyped: [envoy.lb]}
                        forwarding_namespaces: {untyped: [envoy.lb, envoy.lb.subset_hint]}
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

  clusters:
    - name: engines
      connect_timeout: 3s
      circuit_breakers: &limits
        thresholds:
          - {max_connections: 32768, max_pending_requests: 32768, max_requests: 32768, max_retries: 1024}
      load_balancing_policy:
        policies:
          - typed_extension_config:
              name: envoy.load_balancing_policies.override_host
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.load_balancing_policies.override_host.v3.OverrideHost
                # Metadata, and not the header of the same name, which a caller could set while the picker is down.
                override_host_sources:
                  - metadata: {key: envoy.lb, path: [{key: x-gateway-destination-endpoint}]}
                # This tells the picker when a fallback has answered.
                selected_host_key: {key: envoy.lb, path: [{key: x-gateway-destination-endpoint-served}]}
                fallback_policy:
                  policies:
                    - typed_extension_config:
                        name: envoy.load_balancing_policies.round_robin
                        typed_config:
                          "@type": type.googleapis.com/envoy.extensions.load_balancing_policies.round_robin.v3.RoundRobin
      # The same addresses as Davit has.
      load_assignment:
        cluster_name: engines
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8001}}}
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8002}}}
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8003}}}

    - name: picker
      connect_timeout: 1s
      circuit_breakers: *limits
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http2_protocol_options: {}}
      # These take new requests away from a picker that hangs, or that is stopping and within its --drain-delay.
      common_lb_config: {healthy_panic_threshold: {value: 0}, update_merge_window: 0s}
      health_checks:
        - grpc_health_check: {service_name: readiness}
          interval: 1s
          no_traffic_interval: 1s
          timeout: 5s
          healthy_threshold: 1
          unhealthy_threshold: 1
      load_assignment:
        cluster_name: picker
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 9002}}}
