// franz-go, with kadm for the admin calls.
package main

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	. "driver/serving"
)

func main() { Serve(openProducer, openConsumer, openAdmin) }

func connection(a Arguments, more ...kgo.Opt) []kgo.Opt {
	options := append(more,
		kgo.SeedBrokers(a.Brokers()...),
		kgo.MetadataMinAge(250*time.Millisecond),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, nil)))
	if a.TLS {
		options = append(options, kgo.DialTLSConfig(a.TLSConfig()))
	}
	salted := scram.Auth{User: a.User, Pass: a.Password}
	switch a.Mechanism {
	case "PLAIN":
		return append(options, kgo.SASL(plain.Auth{User: a.User, Pass: a.Password}.AsMechanism()))
	case "SCRAM-SHA-256":
		return append(options, kgo.SASL(salted.AsSha256Mechanism()))
	case "SCRAM-SHA-512":
		return append(options, kgo.SASL(salted.AsSha512Mechanism()))
	}
	return options
}

type producer struct {
	topic  string
	client *kgo.Client
	// A transaction with offsets runs on the consumer's own client.
	session *kgo.GroupTransactSession
}

func openProducer(a Arguments) any {
	if a.Consumer != "" {
		session := Object(a.Consumer).(*consumer).session
		return &producer{a.Topic, session.Client(), session}
	}
	codecs := map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
		"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}
	acks := map[int32]kgo.Acks{-1: kgo.AllISRAcks(), 0: kgo.NoAck(), 1: kgo.LeaderAck()}
	options := connection(a,
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.RequiredAcks(acks[a.Acks]),
		kgo.ProducerBatchCompression(codecs[a.Codec]))
	if !a.Idempotent {
		options = append(options, kgo.DisableIdempotentWrite())
	}
	if a.TransactionalID != "" {
		options = append(options, kgo.TransactionalID(a.TransactionalID))
	}
	client := Must(kgo.NewClient(options...))
	Check(client.Ping(a))
	return &producer{a.Topic, client, nil}
}

func (p *producer) Send(a Arguments) (offsets []int64) {
	var records []*kgo.Record
	for _, r := range a.Records {
		record := &kgo.Record{
			Topic: p.topic, Partition: a.Partition, Timestamp: time.UnixMilli(r.Timestamp),
			Key: Bytes(r.Key), Value: Bytes(r.Value),
		}
		for _, h := range r.Headers {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: h[0], Value: []byte(h[1])})
		}
		records = append(records, record)
	}
	Check(p.client.ProduceSync(a, records...).FirstErr())
	for _, record := range records {
		offsets = append(offsets, record.Offset)
	}
	return
}

func (p *producer) Begin(Arguments) {
	if p.session != nil {
		Check(p.session.Begin())
	} else {
		Check(p.client.BeginTransaction())
	}
}

// SendOffsets has nothing to do: the session adds what was polled when the transaction ends.
func (p *producer) SendOffsets(Arguments) {}

func (p *producer) Commit(a Arguments) { p.end(a, kgo.TryCommit) }

func (p *producer) Abort(a Arguments) { p.end(a, kgo.TryAbort) }

func (p *producer) end(a Arguments, outcome kgo.TransactionEndTry) {
	if p.session == nil {
		Check(p.client.EndTransaction(a, outcome))
	} else if Must(p.session.End(a, outcome)) != bool(outcome) {
		panic("the session aborted the transaction")
	}
}

func (p *producer) Close(Arguments) {
	if p.session == nil {
		p.client.Close()
	}
}

type consumer struct {
	topic   string
	client  *kgo.Client
	session *kgo.GroupTransactSession
}

func openConsumer(a Arguments) any {
	options := connection(a, kgo.FetchMaxPartitionBytes(a.FetchBytes), kgo.FetchMaxWait(500*time.Millisecond))
	if a.ReadCommitted {
		options = append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	if a.Offset != nil {
		start := map[string]map[int32]kgo.Offset{a.Topic: {0: kgo.NewOffset().At(*a.Offset)}}
		return &consumer{a.Topic, Must(kgo.NewClient(append(options, kgo.ConsumePartitions(start))...)), nil}
	}
	rebalancing := map[string]kgo.Opt{
		"eager":       kgo.Balancers(kgo.RangeBalancer()),
		"cooperative": kgo.Balancers(kgo.CooperativeStickyBalancer()),
		"server":      kgo.ServerSideBalancer(),
	}
	options = append(options, rebalancing[a.Rebalancing], kgo.HeartbeatInterval(a.Heartbeat()),
		kgo.ConsumerGroup(a.Group), kgo.ConsumeTopics(a.Topic), kgo.DisableAutoCommit())
	if a.InstanceID != "" {
		options = append(options, kgo.InstanceID(a.InstanceID))
	}
	if a.TransactionalID == "" {
		return &consumer{a.Topic, Must(kgo.NewClient(options...)), nil}
	}
	session := Must(kgo.NewGroupTransactSession(append(options, kgo.TransactionalID(a.TransactionalID))...))
	return &consumer{a.Topic, session.Client(), session}
}

func (c *consumer) Poll(a Arguments) []Record {
	soon, cancel := context.WithTimeout(a, PollTime)
	defer cancel()
	fetches, records := c.client.PollFetches(soon), []Record{}
	if err := fetches.Err(); fetches.Empty() && !errors.Is(err, context.DeadlineExceeded) {
		Check(err)
	}
	for _, r := range fetches.Records() {
		record := Incoming(r.Partition, r.Offset, r.Timestamp, r.Key, r.Value)
		for _, h := range r.Headers {
			record.Headers = append(record.Headers, [2]string{h.Key, string(h.Value)})
		}
		records = append(records, record)
	}
	return records
}

func (c *consumer) Commit(a Arguments) {
	var last []*kgo.Record
	for _, each := range a.Offsets {
		last = append(last,
			&kgo.Record{Topic: c.topic, Partition: int32(each[0]), Offset: each[1] - 1, LeaderEpoch: -1})
	}
	Check(c.client.CommitRecords(a, last...))
}

func (c *consumer) Close(Arguments) { c.client.Close() }

type admin struct{ client *kadm.Client }

func openAdmin(a Arguments) any { return admin{Must(kadm.NewOptClient(connection(a)...))} }

func (c admin) CreateTopic(a Arguments) {
	Must(c.client.CreateTopic(a, a.Partitions, int16(a.Replicas), a.Configs, a.Topic))
}

func (c admin) DeleteTopic(a Arguments) { Must(c.client.DeleteTopic(a, a.Topic)) }

func (c admin) Topics(a Arguments) []string { return Must(c.client.ListTopics(a)).Names() }

func (c admin) Leaders(a Arguments) (leaders []int32) {
	for _, each := range Must(c.client.ListTopics(a, a.Topic))[a.Topic].Partitions.Sorted() {
		leaders = append(leaders, each.Leader)
	}
	return
}

func (c admin) AddPartitions(a Arguments) {
	Check(Must(c.client.UpdatePartitions(a, int(a.Total), a.Topic)).Error())
}

func (c admin) SetConfig(a Arguments) {
	changes := []kadm.AlterConfig{{Name: a.Name, Value: &a.Setting}}
	Check(Must(c.client.AlterTopicConfigs(a, changes, a.Topic))[0].Err)
}

func (c admin) Config(a Arguments) *string {
	for _, each := range Must(c.client.DescribeTopicConfigs(a, a.Topic))[0].Configs {
		if each.Key == a.Name {
			return each.Value
		}
	}
	return nil
}

func (c admin) OffsetAt(a Arguments) int64 {
	var found kadm.ListedOffsets
	switch a.Timestamp {
	case -2:
		found = Must(c.client.ListStartOffsets(a, a.Topic))
	case -1:
		found = Must(c.client.ListEndOffsets(a, a.Topic))
	default:
		found = Must(c.client.ListOffsetsAfterMilli(a, a.Timestamp, a.Topic))
	}
	Check(found.Error())
	return found[a.Topic][0].Offset
}

func (c admin) DeleteRecords(a Arguments) {
	var before kadm.Offsets
	before.AddOffset(a.Topic, 0, *a.Offset, -1)
	Check(Must(c.client.DeleteRecords(a, before)).Error())
}

func (c admin) Groups(a Arguments) []string { return Must(c.client.ListGroups(a)).Groups() }

func (c admin) GroupState(a Arguments) []any {
	found := Must(c.client.DescribeGroups(a, a.Group))[a.Group]
	return []any{found.State, len(found.Members)}
}

func (c admin) GroupOffset(a Arguments) int64 {
	return Must(c.client.FetchOffsets(a, a.Group))[a.Topic][0].At
}

func (c admin) DeleteGroup(a Arguments) { Must(c.client.DeleteGroup(a, a.Group)) }

func (c admin) Close(Arguments) { c.client.Close() }
