package oncetest_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/oncebox/oncebox/oncetest"
)

func TestStopLeavesAGivenBrokerRunning(t *testing.T) {
	url := oncetest.AMQPURL(t)
	t.Setenv("AMQP_URL", url)
	broker, err := oncetest.StartRabbit(t.Context())
	require.NoError(t, err)
	require.Equal(t, url, broker.URL)
	broker.Stop()

	connection, err := amqp.Dial(url)
	require.NoError(t, err)
	require.NoError(t, connection.Close())
}
