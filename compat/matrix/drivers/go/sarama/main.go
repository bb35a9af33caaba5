// sarama, at its default protocol version.
package main

import (
	"context"
	"log"
	"maps"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/xdg-go/scram"

	. "driver/serving"
)

func main() {
	sarama.Logger = log.New(os.Stderr, "", log.Ltime)
	Serve(openProducer, openConsumer, openAdmin)
}

// sarama leaves SCRAM's steps to the application.
type scramLogin struct {
	*scram.ClientConversation
	hash scram.HashGeneratorFcn
}

func (s *scramLogin) Begin(user, password, actingFor string) error {
	client, err := s.hash.NewClient(user, password, actingFor)
	if err == nil {
		s.ClientConversation = client.NewConversation()
	}
	return err
}

func connection(a Arguments) *sarama.Config {
	config := sarama.NewConfig()
	config.Net.TLS.Enable, config.Net.TLS.Config = a.TLS, a.TLSConfig()
	login := &config.Net.SASL
	login.Enable, login.User, login.Password = a.Mechanism != "", a.User, a.Password
	login.Mechanism = sarama.SASLMechanism(a.Mechanism)
	hashes := map[string]scram.HashGeneratorFcn{"SCRAM-SHA-256": scram.SHA256, "SCRAM-SHA-512": scram.SHA512}
	login.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramLogin{hash: hashes[a.Mechanism]} }
	return config
}

type producer struct {
	options Arguments
	client  sarama.SyncProducer
}

func openProducer(a Arguments) any {
	config := connection(a)
	config.Producer.Return.Successes = true
	config.Producer.Partitioner = sarama.NewManualPartitioner
	config.Producer.RequiredAcks = sarama.RequiredAcks(a.Acks)
	config.Producer.Idempotent = a.Idempotent
	config.Producer.Transaction.ID = a.TransactionalID
	// Its three tries would not outlast an election.
	config.Producer.Retry.Max, config.Producer.Retry.Backoff = 100, 250*time.Millisecond
	config.Net.MaxOpenRequests = 1
	Check(config.Producer.Compression.UnmarshalText([]byte(a.Codec)))
	return producer{a, Must(sarama.NewSyncProducer(a.Brokers(), config))}
}

func encoder(text *string) sarama.Encoder {
	if text == nil {
		return nil
	}
	return sarama.ByteEncoder(Bytes(text))
}

func (p producer) Send(a Arguments) (offsets []int64) {
	var messages []*sarama.ProducerMessage
	for _, r := range a.Records {
		message := &sarama.ProducerMessage{
			Topic: p.options.Topic, Partition: a.Partition, Timestamp: time.UnixMilli(r.Timestamp),
			Key: encoder(r.Key), Value: encoder(r.Value),
		}
		for _, h := range r.Headers {
			message.Headers = append(message.Headers, sarama.RecordHeader{Key: []byte(h[0]), Value: []byte(h[1])})
		}
		messages = append(messages, message)
	}
	if err := p.client.SendMessages(messages); err != nil {
		panic(err.(sarama.ProducerErrors)[0])
	}
	for _, message := range messages {
		offsets = append(offsets, message.Offset)
	}
	return
}

func (p producer) SendOffsets(a Arguments) {
	read := Object(p.options.Consumer).(*consumer).options
	offsets := map[string][]*sarama.PartitionOffsetMetadata{}
	for _, each := range a.Offsets {
		position := &sarama.PartitionOffsetMetadata{Partition: int32(each[0]), Offset: each[1]}
		offsets[read.Topic] = append(offsets[read.Topic], position)
	}
	Check(p.client.AddOffsetsToTxn(offsets, read.Group))
}

func (p producer) Begin(Arguments)  { Check(p.client.BeginTxn()) }
func (p producer) Commit(Arguments) { Check(p.client.CommitTxn()) }
func (p producer) Abort(Arguments)  { Check(p.client.AbortTxn()) }
func (p producer) Close(Arguments)  { Check(p.client.Close()) }

type consumer struct {
	Inbox
	options Arguments
	session atomic.Value
	stop    func()
}

func openConsumer(a Arguments) any {
	config := connection(a)
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Enable = false
	config.Consumer.Fetch.Default = a.FetchBytes
	config.Consumer.Group.Heartbeat.Interval = a.Heartbeat()
	config.Consumer.Group.InstanceId = a.InstanceID
	if a.ReadCommitted {
		config.Consumer.IsolationLevel = sarama.ReadCommitted
	}
	if a.Rebalancing == "cooperative" {
		strategy := sarama.NewBalanceStrategyCooperativeSticky()
		config.Consumer.Group.Rebalance.GroupStrategies = []sarama.BalanceStrategy{strategy}
	}
	c := &consumer{Inbox: make(Inbox, 10_000), options: a}
	if a.Offset != nil {
		client := Must(sarama.NewConsumer(a.Brokers(), config))
		partition := Must(client.ConsumePartition(a.Topic, 0, *a.Offset))
		go c.receive(partition.Messages())
		c.stop = func() { Check(partition.Close()); Check(client.Close()) }
		return c
	}
	group := Must(sarama.NewConsumerGroup(a.Brokers(), a.Group, config))
	running, cancel := context.WithCancel(context.Background())
	go func() {
		for running.Err() == nil {
			if err := group.Consume(running, []string{a.Topic}, c); err != nil {
				c.Inbox <- err
				time.Sleep(PollTime)
			}
		}
	}()
	c.stop = func() { cancel(); Check(group.Close()) }
	return c
}

func (c *consumer) receive(messages <-chan *sarama.ConsumerMessage) {
	for m := range messages {
		record := Incoming(m.Partition, m.Offset, m.Timestamp, m.Key, m.Value)
		for _, h := range m.Headers {
			record.Headers = append(record.Headers, [2]string{string(h.Key), string(h.Value)})
		}
		c.Inbox <- record
	}
}

func (c *consumer) Setup(session sarama.ConsumerGroupSession) error {
	c.session.Store(session)
	return nil
}

func (c *consumer) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (c *consumer) ConsumeClaim(_ sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	c.receive(claim.Messages())
	return nil
}

func (c *consumer) Commit(a Arguments) {
	session := c.session.Load().(sarama.ConsumerGroupSession)
	for _, each := range a.Offsets {
		session.MarkOffset(c.options.Topic, int32(each[0]), each[1], "")
	}
	session.Commit()
}

func (c *consumer) Close(Arguments) { c.stop() }

type admin struct {
	client sarama.Client
	admin  sarama.ClusterAdmin
}

func openAdmin(a Arguments) any {
	client := Must(sarama.NewClient(a.Brokers(), connection(a)))
	return admin{client, Must(sarama.NewClusterAdminFromClient(client))}
}

func (c admin) CreateTopic(a Arguments) {
	detail := &sarama.TopicDetail{
		NumPartitions: a.Partitions, ReplicationFactor: int16(a.Replicas), ConfigEntries: a.Configs,
	}
	Check(c.admin.CreateTopic(a.Topic, detail, false))
}

func (c admin) DeleteTopic(a Arguments) { Check(c.admin.DeleteTopic(a.Topic)) }

func (c admin) Topics(Arguments) []string {
	return slices.Sorted(maps.Keys(Must(c.admin.ListTopics())))
}

func (c admin) Leaders(a Arguments) []int32 {
	partitions := Must(c.admin.DescribeTopics([]string{a.Topic}))[0].Partitions
	leaders := make([]int32, len(partitions))
	for _, each := range partitions {
		leaders[each.ID] = each.Leader
	}
	return leaders
}

func (c admin) AddPartitions(a Arguments) {
	Check(c.admin.CreatePartitions(a.Topic, a.Total, nil, false))
}

func (c admin) SetConfig(a Arguments) {
	Check(c.admin.AlterConfig(sarama.TopicResource, a.Topic, map[string]*string{a.Name: &a.Setting}, false))
}

func (c admin) Config(a Arguments) string {
	resource := sarama.ConfigResource{Type: sarama.TopicResource, Name: a.Topic, ConfigNames: []string{a.Name}}
	return Must(c.admin.DescribeConfig(resource))[0].Value
}

func (c admin) OffsetAt(a Arguments) int64 { return Must(c.client.GetOffset(a.Topic, 0, a.Timestamp)) }

func (c admin) DeleteRecords(a Arguments) {
	Check(c.admin.DeleteRecords(a.Topic, map[int32]int64{0: *a.Offset}))
}

func (c admin) Groups(Arguments) []string {
	return slices.Sorted(maps.Keys(Must(c.admin.ListConsumerGroups())))
}

func (c admin) GroupState(a Arguments) []any {
	found := Must(c.admin.DescribeConsumerGroups([]string{a.Group}))[0]
	return []any{found.State, len(found.Members)}
}

func (c admin) GroupOffset(a Arguments) int64 {
	return Must(c.admin.ListConsumerGroupOffsets(a.Group, nil)).GetBlock(a.Topic, 0).Offset
}

func (c admin) DeleteGroup(a Arguments) { Check(c.admin.DeleteConsumerGroup(a.Group)) }

func (c admin) Close(Arguments) { Check(c.admin.Close()) }
