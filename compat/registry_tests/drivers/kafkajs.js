// KafkaJS's registry client. See test_serializers.py.
const fs = require('fs')
const { SchemaRegistry } = require('@kafkajs/confluent-schema-registry')

const [host, schemas] = process.argv.slice(2)

async function write(registry, job) {
  const schema = name => fs.readFileSync(`${schemas}/${name}${job.extension}`, 'utf8')
  const subject = `address${job.extension}`
  await registry.register({ type: job.type, schema: schema('address') }, { subject })
  const { version } = (await registry.api.Subject.latestVersion({ subject })).data()
  const references = [{ name: job.reference, subject, version }]
  const customer = { type: job.type, schema: schema('customer'), references }
  const { id } = await registry.register(customer, { subject: `${job.topic}-value` })
  return (await registry.encode(id, job.value)).toString('base64')
}

async function main() {
  const results = []
  for (const job of JSON.parse(fs.readFileSync(0, 'utf8'))) {
    const registry = new SchemaRegistry({ host })
    const record = job.record && Buffer.from(job.record, 'base64')
    results.push(await (record ? registry.decode(record) : write(registry, job)))
  }
  console.log(JSON.stringify(results))
}

main()
