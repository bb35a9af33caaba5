// Package serving is the Go drivers' end of the conversation that matrix/driver.py describes.
package serving

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"strings"
	"sync"
	"time"
)

// Arguments has those of every call.
type Arguments struct {
	context.Context `json:"-"`

	Bootstrap, Mechanism, User, Password             string
	Topic, Group, Codec, Consumer, Rebalancing, Name string
	TLS, Idempotent                                  bool
	Acks, Partition, Partitions, Replicas, Total     int32
	Timestamp                                        int64
	Offset                                           *int64
	Offsets                                          [][2]int64
	Configs                                          map[string]*string
	Records                                          []Record

	Setting         string `json:"value"`
	CAFile          string `json:"ca_file"`
	TransactionalID string `json:"transactional_id"`
	InstanceID      string `json:"instance_id"`
	ReadCommitted   bool   `json:"read_committed"`
	FetchBytes      int32  `json:"fetch_bytes"`
	HeartbeatMillis int64  `json:"heartbeat_ms"`
}

type Record struct {
	Partition int32       `json:"partition"`
	Offset    int64       `json:"offset"`
	Timestamp int64       `json:"timestamp"`
	Key       *string     `json:"key"`
	Value     *string     `json:"value"`
	Headers   [][2]string `json:"headers"`
}

const PollTime = 200 * time.Millisecond

var objects sync.Map

// Object returns what was opened under a name.
func Object(name string) any {
	found, _ := objects.Load(name)
	return found
}

func (a Arguments) Brokers() []string { return strings.Split(a.Bootstrap, ",") }

func (a Arguments) Heartbeat() time.Duration {
	return time.Duration(a.HeartbeatMillis) * time.Millisecond
}

func (a Arguments) TLSConfig() *tls.Config {
	if !a.TLS {
		return nil
	}
	config := &tls.Config{}
	if a.CAFile != "" {
		config.RootCAs = x509.NewCertPool()
		config.RootCAs.AppendCertsFromPEM(Must(os.ReadFile(a.CAFile)))
	}
	return config
}

// Check and Must end a call with an error, which becomes its reply.
func Check(err error) {
	if err != nil {
		panic(err)
	}
}

func Must[T any](value T, err error) T {
	Check(err)
	return value
}

func Bytes(text *string) []byte {
	if text == nil {
		return nil
	}
	return []byte(*text)
}

func Incoming(partition int32, offset int64, at time.Time, key, value []byte) Record {
	text := func(data []byte) *string {
		if data == nil {
			return nil
		}
		converted := string(data)
		return &converted
	}
	return Record{partition, offset, at.UnixMilli(), text(key), text(value), [][2]string{}}
}

// Inbox is a consumer's Poll, for libraries that push records and errors.
type Inbox chan any

func (inbox Inbox) Poll(Arguments) []Record {
	records, deadline := []Record{}, time.After(PollTime)
	for {
		select {
		case item := <-inbox:
			if err, failed := item.(error); failed {
				if len(records) == 0 {
					panic(err)
				}
				inbox <- err
				return records
			}
			records = append(records, item.(Record))
		case <-deadline:
			return records
		}
	}
}

type request struct {
	ID             int64
	Target, Method string
	Arguments      Arguments
}

// Serve takes the functions that open each kind of object.
func Serve(producer, consumer, admin func(Arguments) any) {
	kinds := map[string]func(Arguments) any{"producer": producer, "consumer": consumer, "admin": admin}
	requests, replies := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	var printing sync.Mutex
	for {
		var next request
		if requests.Decode(&next) != nil {
			return
		}
		go func() {
			reply := answer(next, kinds[next.Method])
			printing.Lock()
			defer printing.Unlock()
			Check(replies.Encode(reply))
		}()
	}
}

func answer(r request, open func(Arguments) any) (reply map[string]any) {
	reply = map[string]any{"id": r.ID}
	defer func() {
		if failure := recover(); failure != nil {
			reply["error"] = fmt.Sprint(failure)
		}
	}()
	deadline, cancel := context.WithTimeout(context.Background(), 40*time.Second)
	defer cancel()
	r.Arguments.Context = deadline
	if open != nil {
		objects.Store(r.Target, open(r.Arguments))
		return
	}
	name := ""
	for _, word := range strings.Split(r.Method, "_") {
		name += strings.ToUpper(word[:1]) + word[1:]
	}
	method := reflect.ValueOf(Object(r.Target)).MethodByName(name)
	for _, result := range method.Call([]reflect.Value{reflect.ValueOf(r.Arguments)}) {
		reply["result"] = result.Interface()
	}
	return
}
