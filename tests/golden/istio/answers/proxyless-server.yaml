# What Istio 1.29.6 does with this mesh. 'make istio-answers' writes it.
api.shop:
- when:
    serve: ['0.0.0.0:8080']
  then: {enforced.ALLOW: true, enforced.ALLOW.shop-callers-0: true, serves: true, tls.ca_certificate_provider_instance.certificate_name: ROOTCA,
    tls.ca_certificate_provider_instance.instance_name: default, tls.require_client_certificate: true, tls.tls_certificate_provider_instance.certificate_name: default,
    tls.tls_certificate_provider_instance.instance_name: default}
