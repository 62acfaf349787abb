# What Istio 1.29.6 does with this mesh. 'make istio-answers' writes it.
edge.shop:
- when:
    cluster: [outbound|5432||db.shop.svc.cluster.local]
  then: {'10.0.0.3:5432': 100% of priority 0, '10.0.0.3:5432.tls.alpn_protocols': istio, '10.0.0.3:5432.tls.certificate': default,
    '10.0.0.3:5432.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/db', '10.0.0.3:5432.tls.roots': ROOTCA, '10.0.0.3:5432.tls.sni': outbound_.5432_._.db.shop.svc.cluster.local,
    '10.0.0.3:5432.tls.tls_maximum_protocol_version': TLSv1_3, lb_policy: LEAST_REQUEST, type: EDS}
- when:
    dial 10.96.0.2:5432: [http, sni=db, sni=db.example, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      tcp, tls]
    dial 203.0.113.1:5432: [http, sni=db, sni=db.example, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      tcp, tls]
    dial 203.0.113.1:8443: [sni=db.example]
  then: {proxy_protocol: true, tcp.cluster: outbound|5432||db.shop.svc.cluster.local}
- when:
    dial 10.96.0.2:5432: [silent]
    dial 203.0.113.1:5432: [silent]
    dial 203.0.113.1:8443: [silent]
  then: {waits: 15s}
- when:
    dial 203.0.113.1:8443: [http, sni=db, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      tcp, tls]
  then: {closed: true, proxy_protocol: true}
