version: 1
currency: EUR
as_of: 2026-12-01
example: false
own:
  - name: our racks
    gpu: H100 SXM
    gpus_per_server: 8
    price: €240,000.00
    life_years: 4 years
    installed: 2
    resale: 20k
    discount_rate: 8%
    yearly_costs: {support: 20000, colocation: 15000}
    power: {idle_watts: 2500, busy_watts: 10 kW, pue: 1.3, price_per_kwh: 0.12}
rent:
  - name: on demand
    gpu: H100
    price_per_gpu_hour: 3.25
    gpus_per_instance: 8
    minimum_hours: 1
    yearly_costs: {storage: 6000}
  - {name: one year, gpu: H100, price_per_gpu_hour: 2.40, reserved: true, installed: 16}
